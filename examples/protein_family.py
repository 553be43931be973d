"""Build a profile of a protein family, search proteins with it and see their domains.

The sequences are made up, in the pattern of a C2H2 zinc finger.
"""

from hmmc.profile import Profile, search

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

hits = search(family, candidates)
print(hits)

for domain in hits[0].domains:
    print(f"\n{domain.score:.1f} bits, E = {domain.e_value:.1g}\n{domain}")
