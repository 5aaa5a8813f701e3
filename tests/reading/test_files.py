"""The CLI's readers: a file as people save it gives a clean file's result, or a clear refusal."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from .models import BAD_INPUT, case_id, npy, paths


def savetxt(array, **options):
    file = io.StringIO()
    np.savetxt(file, array, **options)
    return file.getvalue()


XY = np.array([[1.5, 0], [0, 1.5], [1.5, 1.5]])
FRAME = pd.DataFrame(XY, columns=["x_acc", "y"])
CLEAN = "x_acc,y\n1.5,0\n0,1.5\n1.5,1.5\n"
SAME_TABLE = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": gzip.compress(CLEAN[:11].encode()) + gzip.compress(CLEAN[11:].encode()),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x_acc,y\n"1,5",0\n0,"1,5"\n"1,5","1,5"\n',
    "blank rows": CLEAN.replace("\n", "\n\n \n"),
    "bare separators below": CLEAN + ",\n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Ward 7 report,\n,\n" + CLEAN,
    "comments": "# exported 2024-01-01\n" + CLEAN + "# the end\n",
    "many comments": "# note\n" * 500 + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "no header": CLEAN.split("\n", 1)[1],
    "dates": "day,x_acc,y\n2024-01-01,1.5,0\n,,\n2024-01-02,0,1.5\n2024-01-03,1.5,1.5\n",
    "a note over two lines": 'x_acc,y,note\n1.5,0,"a, ""b""\nc"\n0,1.5,d\n1.5,1.5,e\n',
    "pandas' index": FRAME.to_csv(),
    "pandas without names": pd.DataFrame(XY).to_csv(),
    "numpy": savetxt(XY, header="x_acc y"),
    "r": '"x_acc" "y"\n"1" 1.5 0\n"2" 0 1.5\n"3" 1.5 1.5\n',
    **{f"npy {dtype}": npy(XY.astype(dtype)) for dtype in ("<f8", ">f8", "<f4", "<f2")},
    "npy in fortran order": npy(np.asfortranarray(XY)),
    "gzip padded with zeros": gzip.compress(CLEAN.encode()) + bytes(512),
    "bars": CLEAN.replace(",", "|"),
    "title with a number": "Report 2024\n" + CLEAN,
    "r with commas": '"x_acc","y"\n"1",1.5,0\n"2",0,1.5\n"3",1.5,1.5\n',
    "npy of Python 2": npy(XY).replace(b"(3, 2), }  ", b"(3L, 2L), }"),
    "npy with double quotes": npy(XY).replace(b"'", b'"'),
    "npy without a byte order": npy(XY).replace(b"'<f8'", b"'f8' "),
    "npy with a type's name": npy(XY).replace(b"'<f8'", b"'float64'").replace(b"}    ", b"}"),
    "npy gzipped": gzip.compress(npy(XY)),
}


@pytest.mark.parametrize("model", ["xy", "pair"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_as_people_save_it_gives_the_clean_result(decode, model, form):
    assert paths(decode(model, SAME_TABLE[form], file="data.csv")) == [[1, 2, 3]]


READINGS = [
    # Columns
    ("xy", " Y , X Acc \n0,1.5\n", [], [[1]]),
    ("xy", "Subject,12\ny,x_acc\n0,1.5\n", [], [[1]]),
    ("xy", savetxt([[0, 1.5]], header="y x_acc", delimiter=","), [], [[1]]),
    ("xy", "a,b,c\n0,9,1.5\n", ["--columns", "c,1"], [[1]]),
    ("xy", "x_acc,y\n1.5,0\n", ["--columns", "y,x_acc"], [[1]]),
    ("xy", "y,z\n1.5,7\n", ["--missing-features", "x_acc"], [[2]]),
    ("pair", "9 9 0 1.5\n", ["--columns", "3-4"], [[2]]),
    ("scores", "b,a\n0,-inf\n-1,0\n", [], [[1, 0]]),
    ("scores", savetxt([[0, -9], [0, -9]], header="b a"), [], [[1, 1]]),
    ("scores", "# b,a\n# made by me\n\n0,-9\n", [], [[1]]),
    ("scores", "s,t,truth\n0,-9,a\n-9,0,b\n", [], [[0, 1]]),
    ("pair", savetxt(XY, header="left right"), ["--header", "yes"], [[1, 2, 3]]),
    ("pair", "# two words\n0,1\n1.5,0.0\n", ["--header", "yes"], [[1]]),
    ("xy", savetxt(XY, header="two words"), [], [[1, 2, 3]]),
    ("level", "year,flow\n1871,1\n1872,1.5\n", ["--carry", "year"], [[1, 2]]),
    ("pair", "0,1\n1.5,0.0\n", ["--header", "yes"], [[1]]),
    ("level", "7\n8\n1\n", ["--skip-lines", 2], [[1]]),
    ("xy", "x_acc,y\n", [], [[]]),
    ("tags", "word,B,O\nWord,-1,0\nof,-1,0\nParis,0,-1\n", ["--carry", "word"], [[0, 0, 1]]),
    ("tags", "word,B,O\nB,-1,0\ntotal,-1,0\n1999,0,-1\n", ["--carry", "word"], [[0, 0, 1]]),
    ("tags", "B,O\n-1,0\n", ["--columns", "B,O"], [[0]]),
    ("level", "Price,Close\nTicker,ABC\nDate,\n2024-01-02,1\n", [], [[1]]),
    ("level", "day,v\n2024-01-02,1\n", ["--carry", "day,v"], [[1]]),
    ("level", "month,at,v\nJan 2024,1/2/2024 3:00 PM,1\n", [], [[1]]),
    ("temp", "Daily temp readings\nday,temp\nmon,1\n", [], [[1]]),
    ("temp", "day;air temp;temp\nmon;0;1,5\n", [], [[2]]),
    ("level", "quarter,flow\n2024Q1,1\n2024Q2,0\n", [], [[1, 0]]),
    ("level", "year,flow\n1871,1\n1872,0\n", ["--columns", "flow"], [[1, 0]]),
    # Numbers
    ("level", "flow\n1,5\n1\n−2,25\n", [], [[2, 1, 3]]),
    ("level", "1,5\n1,234\n", ["--decimal", "comma"], [[2, 6]]),
    ("level", "t;v\na;1.234\nb;1.234,5\n", [], [[4, 5]]),
    ("level", "t\tv\na\t1,234\nb\t1.5\nc\t1\u00a0234\n", [], [[4, 2, 4]]),
    ("level", "Nile report\n\nflow\n+1\n1.234\nTrue\n15e-1\n", [], [[1, 6, 1, 2]]),
    ("level", "0 1 1.5 NA 1\n", [], [[0, 1, 2, None, 1]]),
    # Missing values
    ("level", 'Nile report\n""\nflow\n""\n1\n', [], [[None, 1]]),
    ("pair", "a,b\n,\n1.5,0\n", [], [[None, 1]]),
    (
        "level",
        'v\n1\n""\nNA\nnan\n#N/A\n-999.0\n1\n',
        ["--missing-values", "-999"],
        [[1, *[None] * 5, 1]],
    ),
    ("xy", "x_acc,y\n,\n,1.5\n,\n1.5,\n", [], [[None, 2, None, 1]]),
    ("level", "v\n\n1\n\n0\n0\n\n", ["--blank-lines", "missing"], [[None, 1, None, 0, 0]]),
    ("level", "v\n1\n\n0\n", ["--blank-lines", "skip"], [[1, 0]]),
    ("level", "v\r\r\n1\r\r\n0\r\r\n", [], [[1, 0]]),
    ("level", "\n1\n0\n\n", [], [[1, 0]]),
    ("level", "v\n1\n#NV\n#note\n# NB\n0\n", ["--missing-values", "#NV"], [[1, None, 0]]),
    ("xy", "x_acc y\n \n1.5 0\n", ["--blank-lines", "missing"], [[None, 1]]),
    ("level", npy([1, -9]), ["--missing-values", "-9"], [[1, None]]),
    ("level", npy(np.float32([1, -999.9])), ["--missing-values", "-999.9"], [[1, None]]),
    ("level", npy(np.float16([1, -9999])), ["--missing-values", "-9999"], [[1, None]]),
    # Symbols
    ("words", "walk\nstay in\nNA\ncafe\u0301\n", [], [[0, 2, None, 3]]),
    ("words", "walk shop walk", [], [[0, 1, 0]]),
    ("words", "walk, shop,walk\n", [], [[0, 1, 0]]),
    ("words", "day,activity\n1,shop\n2,walk\n", [], [[1, 0]]),
    ("words", "Daily activity\nshop\nwalk\n", [], [[1, 0]]),
    ("words", "Datum;Tun\n2024-01-01;shop\n2024-01-02;walk\n", [], [[1, 0]]),
    ("words", "Tun\nshop\nwalk\n", ["--header", "yes"], [[1, 0]]),
    ("words", "Tun\nshop\nwalk\n", ["--columns", "tun"], [[1, 0]]),
    ("dna", "nucleotide\nA\nC\nG\n", [], [[0, 1, 2]]),
    ("words", "1,walk\n", [], [[0]]),
    ("words", "1\n0.0\n", [], [[1, 0]]),
    ("dice", "1\n3\n2.0\n", [], [[0, 2, 1]]),
    ("dice", "1\n2\n", ["--symbols", "indices"], [[1, 2]]),
    ("dice", "1231\n", [], [[0, 1, 2, 0]]),
    ("indices", "obs\n2\n0\n", [], [[2, 0]]),
    ("indices", npy(np.array([2, 0])), [], [[2, 0]]),
    ("letters", "a 字e\u0301é\n", [], [[0, 1, 3, 2, 2]]),
    ("kana", "かか\u3099が\n", [], [[1, 2, 2]]),
    ("tagger", 'the 3 dog , " cat\n', [], [[1, 0, 2, 3, 4, 0]]),
    ("tagger", 'the\tDT\n"\tQ\n#\tX\ncat\tNN\n', ["--columns", 1], [[1, 4, 5, 0]]),
    ("tagger", "the\tDT\n,\t,\ndog\tNN\n", ["--carry", "symbol"], [[1, 3, 2]]),
    ("corpus", 'the\tDT\nNew York\tNP\n""\tQ\nSan Jose\tNP\n', [], [[1, 2, 3, 0]]),
    ("tagger", 'the\tDT\n""""\tQ\n"dog"\tNN\n', [], [[1, 4, 2]]),
    ("tagger", "the\u00a0dog\n", [], [[0]]),
    ("dna", "a\nc\ng\n", [], [[0, 1, 2]]),
    ("tagger", "Word\tTag\nthe\tDT\ndog\tNN\n", [], [[1, 2]]),
    ("tagger", "the\ndog\n\ndog\n", ["--blank-lines", "skip"], [[1, 2, 2]]),
    ("tagger", "cat\tNN\nthe\tDT\ndog\tNN\n", [], [[0, 1, 2]]),
    ("tagger", "1\tcat\n2\tthe\n3\tdog\n", ["--columns", 2], [[0, 1, 2]]),
    ("tagger", '"x y"\n"1","the"\n"2","dog"\n', ["--header", "yes"], [[1, 2]]),
    ("tagger", "cat\nthe\n", ["--header", "no"], [[0, 1]]),
    ("tagger", "cat\n", [], [[0]]),
    ("tagger", "the DT\ndog NN\n" * 2, ["--columns", 1], [[1, 2, 1, 2]]),
    ("tagger", "the dog\n" * 4, [], [[1, 2]] * 4),
    # Sequences
    (
        "dna",
        ">one x\nACgt\r\nnN\n\nA\n>none\n>two\n;note\nT T",
        [],
        [[0, 1, 2, 3, None, None, 0], [], [3, 3]],
    ),
    *[
        (model, content, ["--split", "lines"], expected)
        for model, content, expected in [
            ("dna", "A\t\tC\n\tG\t\t\n", [[0, None, 1], [None, 2]]),
            ("dna", "A,A,,,\nC,,,,G\n", [[0, 0], [1, None, None, None, 2]]),
            ("ac", "a,C,x\n", [[1, 2, 0]]),
            ("tagger", "the,dog,cat\ncat,,the\n", [[1, 2, 0], [0, None, 1]]),
            ("tagger", "cat,rat\n", [[0, 0]]),
            ("tagger", "Cats,like,San Diego\nWe,like,cats\n", [[0, 0, 0], [0, 0, 0]]),
            ("tagger", "Yes, the\nCats like mice\n", [[0, 1], [0, 0, 0]]),
            ("tagger", "It costs 1,000 pounds\n", [[0, 0, 0, 0]]),
            ("level", "id,2019,2020\n101,0,1\n205,1,1.5\n", [[0, 1], [1, 2]]),
            ("level", "Tabelle\nid;t1;t2\ns1;1,5;1\n", [[2, 1]]),
            ("level", "sep=;\nid;t1;t2;\ns1;1,5;1;\n", [[2, 1]]),
            ("level", "id,mon,tue\n101,0,1\n", [[0, 1]]),
            ("tagger", 'the dog , " cat\n', [[1, 2, 3, 4, 0]]),
            ("corpus", "the\tNew York\n", [[1, 2]]),
            ("words", "id,d1,d2\n1,walk,shop\n2,shop,\n3,,\n", [[0, 1], [1], []]),
            ("words", "name;d1;d2\nann;walk;stay in\n", [[0, 2]]),
            ("level", "patient,t1,t2\nP1,1,0\nP2,1.5,NA\n", [[1, 0], [2, None]]),
            ("words", '"","V1","V2"\n"1","walk","shop"\n"2","shop",NA\n', [[0, 1], [1, None]]),
            ("words", '"V1" "V2"\n"1" "walk" "stay in"\n', [[0, 2]]),
            ("words", '"walk","shop"\n', [[0, 1]]),
            ("tagger", '"id","w1","w2"\n"s1","the",","\n', [[1, 3]]),
        ]
    ],
    ("dna", "ACG\n\nTT\n", [], [[0, 1, 2], [3, 3]]),
    ("dna", "ACG\nTT\n", ["--split", "none"], [[0, 1, 2, 3, 3]]),
    ("tagger", "the dog\ndog\n", [], [[1, 2], [2]]),
    ("tagger", "the dog cat\t\n\tthe dog\nthe\tdog dog\n", [], [[1, 2, 0], [1, 2], [1, 2, 2]]),
    ("tagger", "the\ndog\n\n\ndog\n\n", ["--split", "blank-lines"], [[1, 2], [2]]),
    ("level", "id,v\na,1\na,0\nb,1.5\n", ["--sequence-column", "id"], [[1, 0], [2]]),
    ("pair", npy(np.stack([XY, XY[::-1]])), [], [[1, 2, 3], [3, 2, 1]]),
    ("pair", npy(np.asfortranarray([XY, XY[::-1]])), [], [[1, 2, 3], [3, 2, 1]]),
    ("pair", npy(XY.T.copy()), ["--transpose"], [[1, 2, 3]]),
    ("pair", npy(XY), ["--columns", "2,1"], [[2, 1, 3]]),
]


@pytest.mark.parametrize(("model", "content", "flags", "expected"), READINGS, ids=case_id)
def test_reads(decode, model, content, flags, expected):
    assert paths(decode(model, content, *flags)) == expected


REFUSALS = [
    ("xy", "x_acc,y\n1,2\n1,about 2\n", [], 'line 3: in y, "about 2" is not a number'),
    ("xy", "x_acc,y\n1,2\n#DIV/0!,2\n", [], "line 3"),
    ("xy", "x_acc,y\nm,kg\n1,2\n", [], "line 2"),
    ("xy", "x_acc,y\n1,2\n1,2\n3\n", [], "line 4"),
    ("xy", "x_acc,y\n1,5,2,5\n1,5,2,5\n", [], 'line 1: "x_acc,y" has 2 cell(s)'),
    ("xy", 'x_acc,y\n1,2\n1,"2\n1,2\n', [], "line 3: a quote is never closed"),
    ("xy", "x_acc,z\n1,2\n", [], 'no column for the model\'s "y"'),
    ("xy", "x_acc,y,y\n1,2,3\n", [], "columns 2 and 3"),
    ("xy", "x_acc;y\n963;1.120\n", [], "--decimal"),
    ("xy", "x_acc\ty\n963\t1,120\n", [], "--decimal"),
    ("xy", "x_acc;y\n1,5;2.5\n", [], "decimal comma"),
    ("xy", "day,x_acc,y\n1,1,2\n2,1,2\nTotal,1,2\n", [], "line 4"),
    ("xy", "x_acc,y\n1,2\n1,inf\n", [], "line 3"),
    ("xy", CLEAN.encode("utf-16"), [], "UTF-16"),
    ("xy", gzip.compress(CLEAN.encode())[:-9], [], "cut short"),
    ("xy", gzip.compress(CLEAN.encode())[:-8] + bytes(8), [], "damaged"),
    ("xy", b"PK\3\4", [], "zip archive"),
    *[(model, b"", [], "empty") for model in ("level", "dna")],
    ("level", gzip.compress(b""), [], "empty"),
    ("level", "# nothing\n\n", [], "no rows"),
    ("xy", "y,x_acc\n1,2,a\n", [], "line 1"),
    *[
        (model, content, ["--split", "lines"], cause)
        for model, content, cause in [
            ("level", ",2019,2020\n0,0,1\n", "--header yes"),
            ("level", "patient,7,3\n101,0,1\n", "--header yes"),
            ("dice", '"","1","2"\n"1",3,3\n', "--header yes"),
            ("level", ",patient,mon,tue\n0,101,0,1\n", '"patient" may not be a step'),
        ]
    ],
    ("temp", "Price,temp\nDate,\n2024-01-02,1\n", [], "--skip-lines 2"),
    ("temp", "Price,temp\nTicker,600519\nDate,\n01/02/2024,1\n", [], "--skip-lines 3"),
    ("pair", "left right\n1.5,0\n0,0\n", ["--header", "yes"], "1 cell(s)"),
    ("tagger", "a b word tag\n1 the tag\n2 dog the\n", ["--carry", "tag"], "line 1"),
    ("dice", "turn,roll\n1,x\n2,x\n3,2\n", [], "--columns"),
    ("level", "id,t1\na,1,0\n", ["--split", "lines"], "longer than the header"),
    ("pair", "0,1\n1.5,0.5\n", [], "--header"),
    ("pair", pd.DataFrame(XY)[[1, 0]].to_csv(index=False), [], "--header"),
    ("level", pd.DataFrame(XY).to_csv(), ["--split", "lines"], "pandas' header"),
    ("xy", savetxt(XY, header="y_cm x_acc_cm"), [], '"y_cm", "x_acc_cm"'),
    ("xy", "x_acc y\n \n1.5 0\n", [], "line 2: this line of spaces"),
    *[("level", f"v\n1\n{error}\n0\n", [], "line 3") for error in ("#NV", "#ЗНАЧ!", "####")],
    ("level", "v\n#WERT!\n0\n", [], "line 2"),
    ("pair", "1\n1,2\n1,2\n1,2\n", [], "line 1"),
    ("level", "year,flow\n1871,1\n", [], "--columns"),
    ("level", "year,flow\n1871,1\n1872,0\n", ["--carry", "flow"], "--columns"),
    ("tagger", "cat\tNN\n,\t,\nsat\tNN\n", ["--carry", 1], "--columns"),
    ("level", "1,5\n2,5\n", [], "--decimal comma"),
    ("level", "12o\n1\n", [], "line 1"),
    ("level", "flow\nabout 5\n1\n", [], "line 2"),
    ("level", "flow\nlost\n1\n", [], "line 2"),
    (
        "level",
        "id,v\na,1\nb,1\na,1\n",
        ["--sequence-column", "id"],
        'line 4: sequence "a" comes back',
    ),
    ("words", "wlak\nshop\n", [], 'line 1: "wlak" is not one of the model\'s symbols'),
    ("level", "v\n1\n\n0\n", [], "line 3: in a table of one column, this blank line"),
    ("level", "1\n\n1\n0\n", [], "line 2: in a table of one column, this blank line"),
    ("level", "1\n\n1\n\n\n\n0\n", [], "line 5: in a table of one column, this blank line"),
    ("words", "walk\nshop\n\nwalk\n", [], "--blank-lines missing"),
    ("level", "v\n\n1\n0\n", [], "line 2: in a table of one column, this blank line"),
    ("tagger", "the\tDT\ndog\tNN\n\ndog\tNN\n", [], "line 3: this blank line could end"),
    ("tagger", "word\nthe\ndog\n", [], "--header"),
    ("tagger", "Wort\tWortart\nthe\tDT\ndog\tNN\n", ["--columns", 1], "--header"),
    ("tagger", "Wort\nthe\ndog\n", [], 'line 1: "Wort" could be a header or data'),
    ("tagger", "WORT\tART\nthe\tDT\ndog\tNN\n", [], "--header"),
    ("tagger", "wort\tart\nthe\tdet\ndog\tnoun\n", [], "--header"),
    ("tagger", "0\nthe\ndog\n", [], "--header"),
    ("tagger", "the DT\ndog NN\n" * 2, [], "sentences or columns"),
    ("words", "mon,swim\ntue,shop\n", [], 'line 1: "swim" is not one of'),
    ("words", "P9,swim\nP10,shop\nP11,walk\n", [], "--header yes"),
    ("dna", "ac\nA\nC\nG\n", [], "--header yes"),
    ("words", "mon,Walk\ntue,shop\n", [], "--header"),
    ("words", "mon,swim\ntue,shop\nwed,swim\nthu,walk\n", [], "--header"),
    ("words", "0\nwalk\nshop\n", [], "--header"),
    ("words", "day,activity\n1,Walk\n2,Shop\n", [], "--columns"),
    ("level", "?\n1\n", [], "line 1"),
    ("level", "<5\n1\n", [], "line 1"),
    ("level", "2024-01-01T10,lost\n2024-01-01T11,1\n", [], "line 1"),
    ("level", "year,flow\n1871,1 m3\n1872,0 m3\n", [], "--columns"),
    ("level", "id,cost\n1,$1\n2,$0\n", [], "--columns"),
    ("level", "year,flow\n" + "".join(f"{1871 + i},ca. 1\n" for i in range(9)), [], "--columns"),
    ("level", "[1, 0, 1]\n", [], "--columns"),
    ("level", "1 0 1\n1 0 1\n", [], "--split lines"),
    ("scores", "b,x\n0,-1\n", [], 'no column for the model\'s "a"'),
    ("words", b"walk\ncaf\xe9\n", [], "UTF-8"),
    ("dice", "1\n0\n2\n", [], "--symbols indices"),
    ("indices", "0 3\n", [], "from 0 to 2"),
    ("indices", "0\n-1\n", [], "line 2"),
    ("tagger", "1\n2\n", [], "--symbols"),
    ("dna", ">r\nAC\nAXC\n", [], 'line 3: at character 2, "X"'),
    ("level", ">r\nAC\n", [], "categorical"),
    ("pair", npy(XY.T), [], "--transpose"),
    ("pair", npy(XY)[:-1], [], "cut short"),
    ("pair", npy(XY) * 2, [], "more data"),
    ("level", npy(np.array(["a"])), [], "dtype"),
    ("level", npy([1.0]).replace(b"(1,)", b"(?,)"), [], "damaged"),
]


@pytest.mark.parametrize(("model", "content", "flags", "cause"), REFUSALS, ids=case_id)
def test_refuses_and_names_the_cause(decode, model, content, flags, cause):
    done = decode(model, content, *flags, check=False)
    assert done.returncode == BAD_INPUT
    assert cause in done.stderr
    assert "data.txt" in done.stderr


@pytest.mark.parametrize(
    ("model", "content", "cause"),
    [
        ("level", "0\n1234\n1234\n", "--header"),
        ("level", pd.Series([1, 0, 1]).to_csv(index=False), "--header"),
        ("level", pd.Series([1.0, 1.5], name=2).to_csv(index=False), "--header"),
        ("words", "swim\nshop\n", "--header yes"),
        ("tagger", "dog\nthe\n", "--header"),
        ("dna", "X\nA\nC\n", "--header"),
    ],
)
def test_a_spreadsheets_lone_column_loses_and_gains_no_step(decode, model, content, cause):
    done = decode(model, content, file="a.csv", check=False)
    assert done.returncode == BAD_INPUT
    assert cause in done.stderr


def test_skipped_blank_lines_are_counted(decode):
    assert "1 blank line(s)" in decode("pair", "1,1\n\n1,1\n\n").stderr
    assert decode("pair", "1,1\n1,1\n\n").stderr == ""


@pytest.mark.parametrize("content", [npy([1, 0, 1.5]), "1\n0\n1.5\n"], ids=["npy", "table"])
def test_lengths_split_a_file_and_must_add_up(decode, tmp_path, content):
    lengths = tmp_path / "lengths.npy"
    np.save(lengths, [2, 0, 1])
    assert paths(decode("level", content, "--lengths", lengths)) == [[1, 0], [], [2]]
    for wrong in ([2], [2, 2]):
        np.save(lengths, wrong)
        assert "add up to" in decode("level", content, "--lengths", lengths, check=False).stderr
    lengths.write_text("[2, 1]\n")
    assert "bare numbers" in decode("level", content, "--lengths", lengths, check=False).stderr


def test_dates_may_start_again_with_each_length(decode, tmp_path):
    table = "day,v\n2024-01-01,1\n2024-01-02,0\n2024-01-01,1\n"
    np.save(lengths := tmp_path / "lengths.npy", [2, 1])
    assert paths(decode("level", table, "--lengths", lengths)) == [[1, 0], [1]]
    np.save(lengths, [1, 2])
    assert "dates fall" in decode("level", table, "--lengths", lengths, check=False).stderr


def test_a_constraint_column_holds_names_or_indices_but_never_both(decode):
    flags = "--constraint-column", "known"
    table = pd.DataFrame({"v": 0.0, "known": [2, None, 1]}).to_csv(index=False)
    assert paths(decode("numbered", table, *flags)) == [[1, 0, 0]]
    assert paths(decode("level", table, *flags)) == [[2, 0, 1]]
    refusal = decode("numbered", "v,known\n0,1\n0,0\n", *flags, check=False)
    assert '"0" is not one of the model\'s states' in refusal.stderr


@pytest.mark.parametrize("form", ["fasta", "text", "tokens", "table"])
def test_long_and_short_sequences_keep_their_order_across_buffers(decode, form):
    rng = np.random.default_rng(1)
    lengths = [3, 140_000, *rng.integers(1, 9, 5000), 131_072, 1]
    sequences = [rng.integers(4, size=length).tolist() for length in lengths]
    model, flags, letters, glue, start, end = {
        "fasta": ("dna", [], "ACGT", "", ">r\r\n", "\r\n"),
        "text": ("letters", [], ["a", " ", "e\u0301", "字"], "", "", "\n"),
        "tokens": ("tagger", [], ["cat", "the", "dog", ","], " ", "", "\n"),
        "table": ("dna", ["--split", "blank-lines"], "ACGT", "\r\n", "", "\r\n\r\n"),
    }[form]
    text = "".join(start + glue.join(letters[s] for s in steps) + end for steps in sequences)
    assert paths(decode(model, text, *flags)) == sequences


def test_a_blank_line_above_a_spreadsheets_lone_column_could_be_a_cell(decode):
    done = decode("level", "\n1\n0\n", file="data.csv", check=False)
    assert done.returncode != 0
    assert "line 1: in a table of one column" in done.stderr
    done = decode("level", "\n1\n0\n", "--blank-lines", "missing", file="data.csv")
    assert paths(done) == [[None, 1, 0]]


@pytest.mark.parametrize("good", [1, 150_000])
@pytest.mark.parametrize(
    ("model", "start", "step"),
    [("indices", "", "0 "), ("indices", "", "0\n"), ("dna", ">r\n", "A"), ("letters", "", "a")],
)
def test_a_value_that_cannot_be_read_is_named_by_step_and_line(decode, model, start, step, good):
    done = decode(model, start + step * good + "7\n", check=False)
    result = json.loads(done.stdout)
    line = (start + step * good).count("\n") + 1
    assert result["step"] == good
    assert result["error"].startswith(f"step {good}, line {line}: ")


@pytest.mark.parametrize("place", [0, 3000])
def test_a_long_row_keeps_its_id_and_its_gaps(decode, place):
    steps = [0, None, 1] * 50_000
    cells = [["walk", "shop"][step] if step is not None else "" for step in steps]
    rows = [",".join([*cells[:place], name, *cells[place:]]) + "\n" for name in ("ann", "bob")]
    done = decode("words", "".join(rows), "--split", "lines", "--sequence-column", place + 1)
    assert paths(done) == [steps, steps]
    assert [json.loads(line)["sequence"] for line in done.stdout.splitlines()] == ["ann", "bob"]


def test_a_header_may_be_as_long_as_a_row(decode):
    header = ",".join(f"t{step}" for step in range(200_000))
    done = decode("level", f"id,{header}\na{',1' * 200_000}\n", "--split", "lines")
    assert paths(done) == [[1] * 200_000]
