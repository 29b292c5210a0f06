"""What a customer pays."""

from shop.shipping import shipping_fee


def total(prices, member=False):
    subtotal = sum(prices)
    return subtotal + shipping_fee(subtotal, member)
