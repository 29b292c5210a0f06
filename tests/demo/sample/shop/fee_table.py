"""Writes the shipping fees as a web page, into $OUTPUT_DIR."""

import os
from decimal import Decimal
from pathlib import Path

from shop.shipping import shipping_fee

PAGE = """<!doctype html>
<title>Shipping fees</title>
<style>body {{ font: 18px sans-serif; margin: 3em }} td, th {{ padding: .4em 1em; text-align: right }}</style>
<h1>Shipping fees</h1>
<table><tr><th>Order<th>Everyone<th>Members{rows}</table>
"""


def row(subtotal):
    return f"<tr><td>€{subtotal}<td>€{shipping_fee(subtotal)}<td>€{shipping_fee(subtotal, member=True)}"


if __name__ == "__main__":
    page = PAGE.format(rows="".join(row(Decimal(subtotal)) for subtotal in (50, 79, 80, 99, 100)))
    Path(os.environ["OUTPUT_DIR"], "fees.html").write_text(page, encoding="utf-8")
    print("Wrote fees.html")
