"""Build a profile of a protein family, rank candidates with it and locate their domains.

The sequences are made up, in the pattern of a C2H2 zinc finger.
"""

from hmmc.profile import Profile

family = Profile.from_alignment(
    [
        "YKCPE--CGKSFSQSSNLQKHQRTH",
        "FQCRI--CMRNFSRSDHLTTHIRTH",
        "YACPVEGCDRRFARSDELKRHMRIH",
        "HKCEV--CGKAFTQKGHLIRHLRVH",
        "FVCTWDGCGKRFTTSGELNRHKKIH",
        "YECDQ--CEKTFNWKSSLTEHERSH",
    ],
    name="finger",
)

candidates = {
    "two fingers": "MSEEKPYRCEECGKTFSRKSDLIKHQRIHTGEKPFKCSWPGCEKKFARSDHLSRHRKTHGGSAQ",
    "one finger": "MADLLNGSTPVAQHVCSVCSRAFTHRANLVTHLRQHNPDAELLKS",
    "none": "MGLSAEDVTLIKEAWPKVIADAPGLGAEVLIALFEANPAYQALFPDLAGIPLDQL",
}

for name, bits in zip(candidates, family.score(candidates), strict=True):
    print(f"{name:12} {bits:6.1f} bits")

print()
print(family.align(candidates["two fingers"]))
