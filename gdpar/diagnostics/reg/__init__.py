"""REG: does one reference, with one Delta, hold over the whole period?"""
