import unittest

from limits import clamp


class ClampTest(unittest.TestCase):
    def test_a_large_value_becomes_the_upper_limit(self):
        self.assertEqual(clamp(12, 0, 10), 10)
