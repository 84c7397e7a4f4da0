"""The forms of the report. By its `SIGNATURE`, a later report knows a file as its own."""
