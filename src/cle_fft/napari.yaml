name: cle-fft
display_name: cle-fft
categories: [Image Processing]
contributions:
  commands:
    - {id: cle-fft.restore, title: Restore, python_name: "cle_fft._napari.deconvolve:Restore"}
    - {id: cle-fft.deconvolve, title: Deconvolve, python_name: "cle_fft._napari.deconvolve:Deconvolve"}
    - {id: cle-fft.calibrate, title: Calibrate, python_name: "cle_fft._napari.calibrate:Calibrate"}
    - {id: cle-fft.make_psf, title: Make PSF, python_name: "cle_fft._napari.make_psf:MakePsf"}
    - {id: cle-fft.convolve, title: Convolve, python_name: "cle_fft._napari.convolve:Convolve"}
    - {id: cle-fft.forward_fft, title: Forward FFT, python_name: "cle_fft._napari.fourier:ForwardFft"}
    - {id: cle-fft.inverse_fft, title: Inverse FFT, python_name: "cle_fft._napari.fourier:InverseFft"}
    - {id: cle-fft.sample, title: Simulate a stack, python_name: "cle_fft._napari.sample:blurred_stack"}
    - {id: cle-fft.read, title: Read with calibration, python_name: "cle_fft._napari.files:reader_for"}
    - {id: cle-fft.write, title: Write with calibration, python_name: "cle_fft._napari.files:write_layers"}
    - id: cle-fft.assistant.convolve
      title: Convolve, for the Assistant
      python_name: cle_fft._napari.operations:convolve
    - id: cle-fft.assistant.restore
      title: Restore with a PSF, for the Assistant
      python_name: cle_fft._napari.operations:restore
    - id: cle-fft.assistant.richardson_lucy
      title: Deconvolve with a PSF, for the Assistant
      python_name: cle_fft._napari.operations:richardson_lucy
    - id: cle-fft.assistant.richardson_lucy_gaussian
      title: Deconvolve with a Gaussian, for the Assistant
      python_name: cle_fft._napari.operations:richardson_lucy_gaussian
    - id: cle-fft.assistant.power_spectrum
      title: Power spectrum, for the Assistant
      python_name: cle_fft._napari.operations:power_spectrum
    - id: cle-fft.assistant.band_pass
      title: Band-pass filter, for the Assistant
      python_name: cle_fft._napari.operations:band_pass
    - id: cle-fft.assistant.gaussian_band_pass
      title: Gaussian band-pass filter, for the Assistant
      python_name: cle_fft._napari.operations:gaussian_band_pass
    - id: cle-fft.assistant.match_template
      title: Match a template, for the Assistant
      python_name: cle_fft._napari.operations:match_template
    - id: cle-fft.assistant.align
      title: Align to a reference, for the Assistant
      python_name: cle_fft._napari.operations:align
  widgets:
    - {command: cle-fft.restore, display_name: Restore}
    - {command: cle-fft.deconvolve, display_name: Deconvolve}
    - {command: cle-fft.calibrate, display_name: Calibrate}
    - {command: cle-fft.make_psf, display_name: Make PSF}
    - {command: cle-fft.convolve, display_name: Convolve}
    - {command: cle-fft.forward_fft, display_name: Forward FFT}
    - {command: cle-fft.inverse_fft, display_name: Inverse FFT}
    # The Assistant takes the widgets whose names start with one of its menus and ">".
    - command: cle-fft.assistant.convolve
      display_name: Image math > Convolve by FFT (cle-fft)
    - command: cle-fft.assistant.restore
      display_name: Image math > Restore (cle-fft)
    - command: cle-fft.assistant.richardson_lucy
      display_name: Image math > Richardson-Lucy deconvolution (cle-fft)
    - command: cle-fft.assistant.richardson_lucy_gaussian
      display_name: Filtering > Richardson-Lucy deconvolution, Gaussian PSF (cle-fft)
    - command: cle-fft.assistant.power_spectrum
      display_name: Filtering > Power spectrum (cle-fft)
    - command: cle-fft.assistant.band_pass
      display_name: Filtering > Band-pass filter (cle-fft)
    - command: cle-fft.assistant.gaussian_band_pass
      display_name: Filtering > Band-pass filter, Gaussian (cle-fft)
    - command: cle-fft.assistant.match_template
      display_name: Image math > Match template (cle-fft)
    - command: cle-fft.assistant.align
      display_name: Image math > Align (cle-fft)
  sample_data:
    - {command: cle-fft.sample, key: blurred_stack, display_name: Blurred stack and its PSF (simulated)}
  readers:
    - command: cle-fft.read
      filename_patterns: ["*.tif", "*.tiff", "*.btf", "*.tf8", "*.lsm", "*.stk", "*.zarr", "*.npy",
        "*.czi", "*.nd2", "*.lif", "*.dv", "*.r3d", "*.d3d", "*.ims"]
      accepts_directories: true
  writers:
    - command: cle-fft.write
      display_name: OME-TIFF or OME-Zarr, with calibration
      layer_types: [image+]
      filename_extensions: [.ome.tif, .ome.tiff, .ome.zarr]
