"""Files as other programs write them."""

import json
import struct

import numpy as np
import tifffile

OPTICS = """<Instrument ID="Instrument:0">
<Objective ID="Objective:0" LensNA="0.3" Immersion="Air"/>
<Objective ID="Objective:1" LensNA="1.2" Immersion="Water"/></Instrument>"""


def ome_tiff(path, data, channels, pixels="", objective='ID="Objective:1"', **options):
    """Write TCZYX data with XML in the manner of Bio-Formats. The arguments are attributes."""
    t, c, z, y, x = data.shape
    pixels = (
        pixels
        or 'PhysicalSizeX="150" PhysicalSizeXUnit="nm" PhysicalSizeY="0.15" PhysicalSizeZ="0.4"'
    )
    listed = "".join(f'<Channel ID="Channel:0:{n}" {one}/>' for n, one in enumerate(channels))
    xml = f"""<?xml version="1.0" encoding="UTF-8"?>
    <OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{OPTICS}
    <Image ID="Image:0" Name="cells"><ObjectiveSettings {objective}/>
    <Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="{data.dtype}" {pixels}
     SizeT="{t}" SizeC="{c}" SizeZ="{z}" SizeY="{y}" SizeX="{x}">{listed}<TiffData/></Pixels>
    </Image></OME>"""
    planes = data.swapaxes(1, 2).reshape(-1, y, x)
    tifffile.imwrite(
        path, planes, description=xml.encode(), metadata=None, photometric="minisblack", **options
    )


def prairie(folder, data):
    """Write CZYX data as Prairie View does: a file for each plane, and the XML in the first."""
    places = list(np.ndindex(data.shape[:2]))
    paths = [folder / f"run_Ch{c + 1}_{z + 1:06}.ome.tif" for c, z in places]
    blocks = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="{path.name}">{path.name}</UUID></TiffData>'
        for (c, z), path in zip(places, paths, strict=True)
    )
    sizes = " ".join(f'Size{axis}="{n}"' for axis, n in zip("CZYX", data.shape, strict=True))
    body = f'<Image><Pixels DimensionOrder="XYZCT" SizeT="1" {sizes}>{blocks}</Pixels></Image>'
    for place, path in zip(places, paths, strict=True):
        xml = f'<OME UUID="{path.name}">{body}</OME>'
        # MetaMorph's tag, with a creation time that points at zeros.
        tags = [(33628, 4, 2, (16, 0), True), (65000, 1, 16, bytes(16), True)]
        for _ in range(2):
            tifffile.imwrite(path, data[place], description=xml, metadata=None, extratags=tags)
            with tifffile.TiffFile(path) as file:
                tags[0] = (33628, 4, 2, (16, file.pages.first.tags[65000].valueoffset), True)
        body = f'<BinaryOnly MetadataFile="{paths[0].name}" UUID="{paths[0].name}"/>'
    return paths


def micro_manager(folder, data, **summary):
    """Write uint16 data with axes PTCZYX as Micro-Manager does, in a file for each position."""
    lengths = dict(zip(("Positions", "Frames", "Channels", "Slices"), data.shape, strict=False))
    header = json.dumps({"MicroManagerVersion": "2.0", "Prefix": "run", **lengths, **summary})
    paths = [folder / f"run_MMStack_Pos{position}.ome.tif" for position in range(len(data))]
    for position, path in enumerate(paths):
        path.write_bytes(_micro_manager_file(position, data[position], header.encode()))
    return paths


def _micro_manager_file(position, data, summary):
    summary += b" " * (len(summary) % 2)
    note = b'{"PixelSizeUm": 0.15} '
    height, width = data.shape[-2:]
    places = list(np.ndindex(data.shape[:3]))
    index_at, nbytes = 40 + len(summary), 2 * height * width
    at = index_at + 8 + 20 * len(places)
    head = b"II*\0" + struct.pack("<9I", at, 54773648, index_at, 0, 0, 0, 0, 2355492, len(summary))
    index, body = struct.pack("<2I", 3453623, len(places)), b""
    for t, c, z in places:
        index += struct.pack("<5I", c, z, t, position, at)
        pixels_at = at + 162
        ratio_at, after = pixels_at + nbytes, pixels_at + nbytes + 8 + len(note)
        tags = [
            (256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1),
            (262, 3, 1, 1), (273, 4, 1, pixels_at), (277, 3, 1, 1), (278, 3, 1, height),
            (279, 4, 1, nbytes), (282, 5, 1, ratio_at), (283, 5, 1, ratio_at), (296, 3, 1, 3),
            (51123, 2, len(note), ratio_at + 8),
        ]  # fmt: skip
        body += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *t) for t in tags)
        body += struct.pack("<I", after * ((t, c, z) != places[-1]))
        body += data[t, c, z].astype("<u2").tobytes() + struct.pack("<2I", 1, 1) + note
        at = after
    return head + summary + index + body
