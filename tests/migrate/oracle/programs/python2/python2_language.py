# coding: utf-8
import abc, cPickle, csv, hashlib, json, string, struct
from cStringIO import StringIO

import numpy as np
from recording import record


def ratio(a, b):
    return a / b

record("division", [ratio(7, 2), ratio(-7, 2), ratio(7.0, 2), ratio(True, 2), ratio(np.int32(7), 2), (3 + 4) / (1 + 1)])
record("arrays", [ratio(np.arange(4), 2), ratio(np.arange(4.0), 2), ratio(np.arange(2), [2, 2]), ratio(9, np.arange(1, 3))])
record("bytes by 256", ratio(np.array([255], "uint8"), 256))


def in_place(values, by):
    alias = values
    alias /= by
    calls = []
    table = {1: 9, 2: 9.0}
    table[calls.append(0) or 1] /= by
    table[2] /= by
    return values, table, calls

record("in place", [in_place(np.arange(4), 2), in_place(np.arange(4.0), 2), in_place(5, 2)])
record("round", [round(0.5), round(2.5), round(-1.5), round(0.125, 2), round(2.675, 2), round(25, -1), str(round(3))])

order = range(4)
order.remove(2)
doubled = map(lambda (a, b): a * b, zip(order, order))
record("lists", [order, doubled, doubled, map(None, [1, 2], [3]), {1: 2}.items()[0], [x for x in 1, 2]])


def digits(items):
    return filter(str.isdigit, items)

record("filter", [digits("a1b2"), digits(["a", "1"])])
words = ["bb", "a", "ccc"]
words.sort(lambda a, b: cmp(len(b), len(a)))
record("sorts", [words, sorted(words, cmp=cmp), sorted(words, cmp=lambda a, b: b - a, key=len)])


class Version(object):
    __metaclass__ = abc.ABCMeta

    def __init__(self, number):
        self.number = number

    def __cmp__(self, other):
        return cmp(self.number, other.number)


class Key(object):
    def __eq__(self, other):
        return self is other

record("classes", [type(Version).__name__, max(Version(1), Version(3)).number, Version(1) == Version(1), len({Key()})])


def first_two():
    rows = iter([1, 2])
    next = rows.next()
    return next, rows.next()

record("next", first_two())
try:
    raise ValueError, "bad"
except ValueError, error:
    record("message", error.message)
record("string", [string.join(["a", "b"]), string.upper("a"), string.atoi("12"), string.zfill(7, 3), `1, 2`, 010, 3L])

with open("text", "wb") as out:
    out.write("caf\xe9 1\r\n".replace("\xe9", "e"))
    out.write(u"thé 2\n".encode("utf-8") + "end")
    print >>out, "", 3
record("lines", [line.decode("utf-8").split(" ") for line in open("text", "rb")])
with open("latin", "w") as out:
    out.write(u"thé".encode("latin-1"))
record("latin", open("latin").read().decode("latin-1"))
with open("numbers", "w") as out:
    out.write(struct.pack("2h", 200, -1))
with open("numbers") as numbers:
    record("binary", struct.unpack("2h", numbers.read()))
data = open("numbers", "r").read()
record("binary length", len(data))
with open("pickle", "w") as out:
    cPickle.dump({"a": np.arange(2)}, out)
record("pickle", cPickle.load(open("pickle")))
record("old pickle", len(cPickle.loads(b"S'\\xe9'\n.")))
with open("table", "wb") as out:
    csv.writer(out).writerows([["a", 1], ["b", 2]])
record("csv", list(csv.reader(open("table", "rb"))))
with open("json", "wb") as out:
    json.dump([1], out)
record("json", json.load(open("json")))

memory = StringIO()
memory.write("a\n")
print >>memory, 1
record("memory", [memory.getvalue(), list(StringIO("a\nb")), StringIO(struct.pack("h", 1)).read(1) == b"\x01"])
name = b"cat.jpg"
record("text", [isinstance(name, basestring), unicode(name), unicode("é", "utf-8"), "ab".encode("hex"), "6162".decode("hex")])
record("hash", hashlib.md5("a" + "b").hexdigest())
record("numbering", dict((number, index) for index, number in enumerate(set([3, 1, 2]))))
