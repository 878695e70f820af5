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


def micro_manager(folder, data, absent=(), **summary):
    """Write uint16 data with axes PTCZYX as Micro-Manager does, in a file for each position.

    `absent` lists the channel and slice of planes that were not taken.
    """
    lengths = dict(zip(("Positions", "Frames", "Channels", "Slices"), data.shape, strict=False))
    header = json.dumps({"MicroManagerVersion": "2.0", "Prefix": "run", **lengths, **summary})
    paths = [folder / f"run_MMStack_Pos{position}.ome.tif" for position in range(len(data))]
    for position, path in enumerate(paths):
        path.write_bytes(_micro_manager_file(position, data[position], header.encode(), absent))
    return paths


def _micro_manager_file(position, data, summary, absent):
    summary += b" " * (len(summary) % 2)
    note = b'{"PixelSizeUm": 0.15} '
    height, width = data.shape[-2:]
    places = [place for place in np.ndindex(data.shape[:3]) if place[1:] not in absent]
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


def deltavision(path, planes, fields, records=None, order="<"):
    """Write uint16 planes. `fields` has a layout and a value for each offset in the header.

    `records` has the first floats of each plane's extended header.
    """
    count, height, width = planes.shape
    extended = np.zeros((count if records is not None else 0, 40), order + "f4")
    if records is not None:
        extended[:, 8 : 8 + np.shape(records)[1]] = records
    usual = {
        0: ("4i", width, height, count, 6), 40: ("3f", 0.1, 0.1, 0.3), 92: ("i", extended.nbytes),
        96: ("H", 0xC0A0), 128: ("2h", 8, 32), 196: ("3h", 1, 525, 632),
    }  # fmt: skip
    header = bytearray(1024)
    for offset, (layout, *numbers) in (usual | fields).items():
        struct.pack_into(order + layout, header, offset, *numbers)
    path.write_bytes(header + extended.tobytes() + planes[:, ::-1].astype(order + "u2").tobytes())


def czi(path, tiles, information=""):
    """Write tiles, each with its x and its plane. `information` is XML for that element."""
    from pylibCZIrw import czi as libczi  # Tests of other formats do without the extra.

    with libczi.create_czi(str(path), exist_ok=True) as file:
        for tile, x, plane in tiles:
            file.write(np.ascontiguousarray(tile), (x, 0), plane)
    scales = "".join(f'<Distance Id="{axis}"><Value>2e-7</Value></Distance>' for axis in "XYZ")
    xml = (
        f"<ImageDocument><Metadata><Information>{information}</Information>"
        f"<Scaling><Items>{scales}</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    content = bytearray(path.read_bytes())
    struct.pack_into("<q", content, 92, len(content))
    segment = struct.pack("<16sqqi252x", b"ZISRAWMETADATA", *[256 + len(xml)] * 2, len(xml))
    path.write_bytes(content + segment + xml)


def lif(path, data, attachments="", dimension=3):
    """Write uint8 data with axes (`dimension`, C, Y, X). Dimension 3 is z, and 10 is tiles."""
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" NameOfMeasuredQuantity="" '
        f'Min="0" Max="255" Unit="" LUTName="Green" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{number * data.strides[1]}"/>'
        for number in range(data.shape[1])
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{code}" NumberOfElements="{data.shape[axis]}" Origin="0" '
        f'Length="{1e-7 * (data.shape[axis] - 1)}" Unit="m" BitInc="0" '
        f'BytesInc="{data.strides[axis]}"/>'
        for code, axis in ((1, 3), (2, 2), (dimension, 0))
    )
    xml = f"""<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="cells">
    <Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}
    </Dimensions></ImageDescription>{attachments}</Image></Data>
    <Memory Size="{data.nbytes}" MemoryBlockID="B"/></Element></Children></Element>
    </LMSDataContainerHeader>"""
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, data.nbytes, 0x2A, 1) + "B".encode("utf-16-le")
    path.write_bytes(head + block + data.tobytes())


def ndtiff(folder, planes):
    """Write uint16 planes, each with its place along named axes."""
    folder.mkdir()
    name, index = "a_NDTiffStack.tif", b""
    stored = np.stack([plane for plane, _ in planes])
    tifffile.imwrite(folder / name, stored, photometric="minisblack", metadata=None)
    with tifffile.TiffFile(folder / name) as file:
        for page, (plane, place) in zip(file.pages, planes, strict=True):
            for text in (json.dumps(place), name):
                index += struct.pack("<I", len(text)) + text.encode()
            index += struct.pack("<8I", page.dataoffsets[0], *plane.shape[::-1], 1, 0, 0, 0, 0)
    (folder / "NDTiff.index").write_bytes(index)


def ome_set(folder, data, absent):
    """Write CZYX data in a file for each channel, without the `absent` channels and slices."""
    held = [[z for z in range(data.shape[1]) if (c, z) not in absent] for c in range(len(data))]
    blocks = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{page}" PlaneCount="1">'
        f'<UUID FileName="c{c}.ome.tif">id{c}</UUID></TiffData>'
        for c, slices in enumerate(held)
        for page, z in enumerate(slices)
    )
    sizes = " ".join(f'Size{axis}="{n}"' for axis, n in zip("CZYX", data.shape, strict=True))
    body = f'<Image><Pixels DimensionOrder="XYZCT" SizeT="1" {sizes}>{blocks}</Pixels></Image>'
    for c, slices in enumerate(held):
        options = {"description": f'<OME UUID="id{c}">{body}</OME>', "photometric": "minisblack"}
        tifffile.imwrite(folder / f"c{c}.ome.tif", data[c, slices], metadata=None, **options)
    return folder / "c0.ome.tif"
