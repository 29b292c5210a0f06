"""Images, PDFs and notebooks for tests."""

import base64
import io
import json

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def picture(colour="red", size=(40, 30), kind="PNG", mode="RGB", **options):
    Image.new(mode, size, colour).save(output := io.BytesIO(), kind, **options)
    return output.getvalue()


def looks(data):
    """An image's size, and the colour of its corner."""
    image = Image.open(io.BytesIO(data))
    return image.size, image.convert("RGB").getpixel((0, 0))


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})


def pdf(*pages, password=None, repeats=1):
    writer = PdfWriter()
    font = _dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(200, 200), DecodedStreamObject()
        stream.set_data(f"BT /F 9 Tf ({text}) Tj ET\n".encode() * repeats)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(output := io.BytesIO())
    return output.getvalue()


def notebook(*cells):
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells}, indent=1)


def code(source, *outputs):
    return {"cell_type": "code", "source": source.splitlines(keepends=True), "outputs": outputs}


def plot(image):
    data = {"image/png": base64.b64encode(image).decode(), "text/plain": ["<Figure>"]}
    return {"output_type": "display_data", "data": data}
