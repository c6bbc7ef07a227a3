"""Print abidw's record NEW without the fields that were appended since the record OLD.

abidiff can suppress such additions itself, but then misses a callback that changes its type too.
"""

import re
import sys
from pathlib import Path

STRUCT = re.compile(
    r"(<class-decl name='(\w+)' size-in-bits=')(\d+)('[^>]*[^/]>.*?</class-decl>)", re.DOTALL
)
FIELD = re.compile(r"<data-member [^>]*offset-in-bits='(\d+)'>.*?</data-member>", re.DOTALL)


def remove_appended_fields(old: str, new: str) -> str:
    old_sizes = {struct[2]: int(struct[3]) for struct in STRUCT.finditer(old)}

    def truncate_struct(struct: re.Match[str]) -> str:
        size = min(int(struct[3]), old_sizes.get(struct[2], int(struct[3])))
        fields = FIELD.sub(lambda field: field[0] if int(field[1]) < size else "", struct[4])
        return f"{struct[1]}{size}{fields}"

    return STRUCT.sub(truncate_struct, new)


if __name__ == "__main__":
    print(remove_appended_fields(*(Path(path).read_text() for path in sys.argv[1:3])))
