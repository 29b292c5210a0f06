import unittest
from decimal import Decimal

from shop.cart import total
from shop.shipping import shipping_fee


class ShippingTest(unittest.TestCase):
    def test_shipping_is_free_from_100(self):
        self.assertEqual(shipping_fee(Decimal("100")), 0)

    def test_others_pay_below_100(self):
        self.assertEqual(shipping_fee(Decimal("99.99")), Decimal("4.90"))

    def test_members_ship_free_from_80(self):
        self.assertEqual(shipping_fee(Decimal("80"), member=True), 0)

    def test_members_pay_below_80(self):
        self.assertEqual(shipping_fee(Decimal("79.99"), member=True), Decimal("4.90"))

    def test_a_members_cart_of_85_costs_85(self):
        self.assertEqual(total([Decimal("60"), Decimal("25")], member=True), Decimal("85"))
