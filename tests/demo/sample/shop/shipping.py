"""What it costs to send an order."""

from decimal import Decimal

FEE = Decimal("4.90")
FREE_FROM = Decimal("100")


def shipping_fee(subtotal, member=False):
    return Decimal("0") if subtotal >= FREE_FROM else FEE
