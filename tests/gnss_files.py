"""The same orbits and clocks, in the other layouts that analysis centres publish."""

import re

# Satellites that the receiver's solution does not use, to make a file as large as a multi-GNSS product.
MORE = [f"C{number:02}" for number in range(6, 43)] + ["J01", "J02", "J03", "J07"]


def as_sp3_d(text):
    """With 41 more satellites, GPS first, more rows to list them, and more and longer comments."""
    lines = text.split("\n")
    names = MORE + re.findall(r"[A-Z]\d\d", "".join(line for line in lines if line.startswith("+ ")))
    names.sort(key=lambda name: "GRECJ".index(name[0]))
    rows = ["".join([*names, *["  0"] * 17][at : at + 17]) for at in range(0, len(names), 17)]
    header = ["#d" + lines[0][2:], lines[1], f"+  {len(names):3}   {rows[0]}"]
    header += [f"+        {row}" for row in rows[1:]] + ["++       " + "  5" * 17] * len(rows)
    header += [line for line in lines if line.startswith("%")] + ["/* " + "a long comment " * 5] * 9
    body, made_up = [], " -11562.163582  14053.114306  23345.128269   -884.707516"
    for block in text.split("\n*")[1:]:
        own = dict(re.findall(r"\nP(...)(.*)", block))
        body += ["*" + block.partition("\n")[0], *(f"P{name}{own.get(name, made_up)}" for name in names)]
    return "\n".join([*header, *body, "EOF\n"])


def with_velocities(text):
    """Each position is followed by its correlations and a velocity."""
    more = r"\nEP    55   55   55     222\nV\2  20298.880364 -18462.044804   1381.387685     -4.534317"
    return re.sub(r"(\nP(...).*)", rf"\1{more}", text[:2] + "V" + text[3:])


def without_absent_lines(text):
    """One Galileo satellite has no line at all in the epochs of each full hour."""
    return re.sub(r"(\n\*.{15}  0 [^*]*?)\nPE01.*", r"\1", text)


def as_clock_304(text):
    """Labels from column 66, names of nine characters, and a receiver's record that runs over two lines."""
    header, _, body = text.partition("END OF HEADER")
    lines = [f"{'3.04':21}{'C':21}{'M':23}RINEX VERSION / TYPE"]
    lines += [f"{line[:60]:65}{line[60:]}" for line in header.split("\n")[1:]]
    value = "-0.123456789012E+00"
    receiver = f"\nAR ASCG00SHN 2020 06 25 00 00  0.000000  4   {value}  {value}\n   {value}  {value}"
    body = re.sub(r"\n(AS ...) (.{52})", r"\n\1      \2 ", body)
    return "\n".join(lines) + "END OF HEADER" + receiver + body
