"""Text to typed values, with one converter for each kind of column.

A new spelling of a number goes in `number_spellings`, and one of a date or time in `time_spellings`. Both match a
value's shape, such as `9.999,99`, once for all values that have it. A new kind of column gets a `Converter`, and a
line in the table of `converters`.
"""
