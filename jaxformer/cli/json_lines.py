import json
import re

_encode = json.JSONEncoder(ensure_ascii=False).encode
# JSON allows these in a string, but some readers of JSON Lines take them for the end of a line.
_SEPARATORS = re.compile("[\x85\u2028\u2029]")


def json_line(record: dict) -> str:
    return _SEPARATORS.sub(lambda found: f"\\u{ord(found[0]):04x}", _encode(record))
