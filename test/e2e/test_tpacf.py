"""clsel-tpacf, and catalogues as astronomers save them."""

import io

import numpy as np
import pytest

# Whole seconds of time and of arc, so that every form holds the same positions. Some lie just south of the equator.
RANDOM = np.random.default_rng(6)
SECONDS = list(zip(RANDOM.integers(0, 1200, 40), RANDOM.integers(-3000, 9000, 40), strict=True))
DEGREES = [(time / 240, arc / 3600) for time, arc in SECONDS]


def pairs(a, b, edges):
    (ra, dec), (other_ra, other_dec) = np.radians(a).T[:, :, None], np.radians(b).T
    haversine = np.sin((dec - other_dec) / 2) ** 2 + np.cos(dec) * np.cos(other_dec) * np.sin((ra - other_ra) / 2) ** 2
    return np.histogram(np.degrees(2 * np.arcsin(np.sqrt(haversine))), edges)[0]


def table(done):
    return np.genfromtxt(io.StringIO(done.stdout), delimiter=",", names=True)


def rows(form, positions=DEGREES):
    return "".join(form.format(*position, i=i) + "\n" for i, position in enumerate(positions))


def sexagesimal(form):
    def parts(seconds):
        return abs(seconds) // 3600, abs(seconds) // 60 % 60, abs(seconds) % 60

    return rows(form, [(*parts(time), "-" if arc < 0 else "+", *parts(arc)) for time, arc in SECONDS])


FORMS = {
    "bare": rows("  {:.10f}   {:.10f}"),
    "count first": "40\n" + rows("{:.10f}\t{:.10f}"),
    "csv with more columns": "objid,DEC,z,RA\n" + rows('"gal, {i}",{1:.10f},,{0:.10f}'),
    "spreadsheet": "\ufeffMy survey;;\r\nRA (deg);Dec (deg);\r\n"
    + rows("{:.10f};{:.10f};").replace(".", ",")
    + ";;\r\n",
    "titles in a comment": "# ra and dec are J2000\n# id ra dec\n" + rows("{i} {:.12E} {:.12E}").replace("E", "D"),
    "radians": "ra[rad],dec[rad]\n" + rows("{:.14f},{:.14f}", np.radians(DEGREES)),
    "vizier": "#Title: x\nrecno\t_RAJ2000\t_DEJ2000\n \tdeg\tdeg\n-----\t----\t----\n" + rows("{i}\t{:.10f}\t{:+.10f}"),
    "ipac": "\\fixlen = T\n| id | ra | dec |\n| int | double | double |\n|  | deg | deg |\n"
    + rows("  {i}  {:.10f}  {:.10f}"),
    "sextractor": "#   1 NUMBER  Row\n#   2 ALPHA_J2000 Right [deg]\n#   3 DELTA_J2000 Decl [deg]\n#   4 FLAGS x\n"
    + rows("{i} {:.10f} {:.10f} 0"),
    "colons": sexagesimal("{:02}:{:02}:{:02}.0 {}{:02}:{:02}:{:02}"),
    "letters": "RA,Dec\n" + sexagesimal("{}h{}m{}s,{}{}°{}′{}″"),
    "spaces": "RAJ2000|DEJ2000\n" + sexagesimal("{:02} {:02} {:02}|{}{:02} {:02} {:02}"),
    "titles above": "Survey of 2023 and 2024\nRA, Dec, redshift\nz,ra,dec\n" + rows("0.{i},{:.10f},{:.10f}"),
    "title above bare rows": "The galaxies of 2024\n" + rows("{:.10f} {:.10f}"),
    "index": "\tra\tdec\n" + rows("{i}\t{:.10f}\t{:.10f}"),
    "aligned": "id\t\tra\tdec\tz\n" + rows("{i}\t{:.10f}\t{:.10f}\t0.5"),
    "quoted commas": "'ra','dec'\n" + rows('"{:.10f}";"{:.10f}"').replace(".", ",").replace(";", ","),
    "blanks and commas": rows("{:.10f} {:.10f}").replace(".", ","),
    "units after blanks": "# Dec [deg]  Right Ascension (J2000) [decimal hours]\n"
    + rows("{1:.10f} {0:.12f}", np.array(DEGREES) / (15, 1)),
    "short units": "id,ra,dec,z\n,rad,rad\n" + rows("{i},{:.14f},{:.14f},0", np.radians(DEGREES)),
    "commented units": "# ra dec\n# rads rads\n" + rows("{:.14f} {:.14f}", np.radians(DEGREES)),
    "ecsv": "# - {name: ra, unit: rad}\n# - {name: dec, unit: rad}\nra dec\n"
    + rows("{:.14f} {:.14f}", np.radians(DEGREES)),
    "numbered": "# Column 1: Dec\n# Column 2: RA\n" + rows("{1:.10f} {0:.10f}"),
    "delta": "delta,RA_deg,Dec_deg\n" + rows("0.{i},{:.10f},{:.10f}"),
    "row names": '"ra" "dec"\n' + rows('"{i}" {:.10f} {:.10f}'),
    "unnamed": "0,1\n" + rows("{:.10f},{:.10f}"),
    "fixed width": "|   name|           ra|          dec|\n" + rows(" NGC {i:<3} {:13.10f} {:13.10f}"),
    "ruled": "+---+\n| ra | dec |\n+---+\n" + rows("| {:.10f} | {:.10f} |") + "+---+\n(40 rows)\n",
    "marks": "ra,dec,z\n" + sexagesimal("{}:{}:{},{}{}°{}'{}\",0"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts(node, form):
    (node.folder / "sky").write_bytes(FORMS[form].encode())
    (node.folder / "plain").write_text(FORMS["bare"])
    found = table(node.run("clsel-tpacf", "sky", "plain"))
    expected = pairs(DEGREES, DEGREES, np.geomspace(0.01, 10, 16))
    assert found["dr"].tolist() == expected.tolist() == (2 * found["dd"]).tolist()


@pytest.mark.parametrize(
    "text, cause",
    [
        ("1 10 20\n2 11 21\n", "line 1: no title says which of the 3 columns"),
        ("ra,dec\n10,20\n11,\n", "line 3"),
        ("ra,dec\n10,20\n#DIV/0!,21\n", "line 3"),
        ("ra dec\n10 20\n11 NaN\n", 'line 3: the declination is "NaN"'),
        ("10 20\n11 2400\n", "line 2: the declination 2400 is beyond 90 degrees; see --units"),
        ("3\n10 20\n11 21\n", "announces 3 positions, but has 2"),
        ("ra,dec\nNaN,NaN\n10,20\n11,21\n", "line 2: it is neither a row nor one of units"),
        (
            '"ra" "dec"\n"7" 10 20\n',
            'do not match the titles in line 1; give --columns with their numbers\n  "7" 10 20',
        ),
        ("ra (grad),dec\n10,20\n", 'line 1: "grad" is no known unit of right ascension; give --units'),
        ("# all angles are in radians\nra,dec\n1,0.2\n", '"radians" may be the unit of the positions; give --units'),
        ("# first the dec, then the ra\n10 20\n", "line 1: no title says which"),
        ("ra,dec,RA,DEC\n1,2,3,4\n", "several columns have the title"),
        ("y x\n10 20\n", "line 1: no title says which"),
        ("ra dec\n", "has no positions"),
        ("\0\1", "not plain text"),
    ],
)
def test_a_broken_catalogue_is_refused(node, text, cause):
    (node.folder / "sky").write_text(text)
    assert cause in node.run("clsel-tpacf", "sky", code=2).stderr


def test_columns_and_units_can_be_given(node):
    (node.folder / "sky").write_text(rows("{i} {1:.8f} {0:.8f}", 60 * np.array(DEGREES)))
    found = table(node.run("clsel-tpacf", "sky", "--columns", "3,2", "--units", "arcmin"))
    assert (2 * found["dd"]).tolist() == pairs(DEGREES, DEGREES, np.geomspace(0.01, 10, 16)).tolist()


def test_each_file_can_have_its_own_form(node):
    (node.folder / "parts").write_text(sexagesimal("{:02} {:02} {:02} {}{:02} {:02} {:02}"))
    (node.folder / "radians").write_text(rows("{:.14f} {:.14f}", np.radians(DEGREES)))
    (node.folder / "titled").write_text(FORMS["spreadsheet"])
    for words in ("parts titled --columns 1,4", "radians titled --units rad", "titled radians --random-units rad"):
        found = table(node.run("clsel-tpacf", *words.split()))
        assert found["dr"].tolist() == pairs(DEGREES, DEGREES, np.geomspace(0.01, 10, 16)).tolist()


def test_clustering_shows_across_vendors_and_ranks(node):
    node.drivers("pocl", "second")
    random = RANDOM.uniform((-10, -10), (10, 10), (4501, 2))
    data = np.repeat(RANDOM.uniform(-10, 10, (300, 2)), 10, axis=0) + RANDOM.normal(0, 0.03, (3000, 2))
    np.savetxt(node.folder / "data", data)
    np.savetxt(node.folder / "random", random)
    options = ["--rule", "all", "--scheduler", "greedy", "--chunks", 8, "--check", "--max-angle", 180, "--bins", 64]
    found = table(node.run("clsel-tpacf", "data", "random", *options, ranks=2))
    assert np.abs(found["dr"] - pairs(data, random, np.geomspace(0.01, 180, 65))).max() <= 2
    assert found["w"][10] > 10 and abs(found["w"][42]) < 0.1
