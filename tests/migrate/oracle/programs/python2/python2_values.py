import bz2, gzip, math, operator, random, re, string, struct, subprocess, tarfile, urllib2, os, zipfile
from random import shuffle

import numpy as np
from recording import record

print "small integers"
pixels = np.array([200, 100, 50], dtype=np.uint8)
image = np.array([[200, 100], [90, 250]]).astype("uint8")
total = 0
for pixel in pixels:
    total += pixel
red, green, blue = pixels


def shifted(by):
    return pixels[0] + by

record("sums", [sum(pixels), sum(image), sum(sum(image)), total, sum(value for value in pixels)])
record("elements", [pixels[0] + 100, pixels[0] * 256 + pixels[1], 2 * red, blue - 60, image[1, 1] << 8, image.max() + 9])
record("as narrow as before", [pixels[0] + pixels[1], pixels * 2, image[0] + 100, shifted(100), shifted(pixels[1])])
record("grown arrays", [pixels - 300, image[0] * 256, pixels * -1])

out = gzip.open("words.gz", "wb")
out.write("the 1\n")
print >>out, "cat", 2
out.close()
record("gzip", dict(line.split(" ") for line in gzip.open("words.gz"))["the"])
with bz2.BZ2File("words.bz2", "w") as out:
    out.writelines(["a b\n", "c\n"])
record("bz2", bz2.BZ2File("words.bz2").readlines() == ["a b\n", "c\n"])
with zipfile.ZipFile("words.zip", "w") as archive:
    archive.writestr("words", "the cat")
archive = zipfile.ZipFile("words.zip")
record("zip", ["the" in archive.read("words").split(), archive.open("words").readline() == "the cat"])
open("words", "w").write("the cat")
with tarfile.open("words.tar", "w") as tar:
    tar.add("words")
record("tar", tarfile.open("words.tar").extractfile("words").read().split(" "))
record("url", urllib2.urlopen("file://" + os.path.abspath("words")).read() == "the cat")
process = subprocess.Popen(["echo", "a"], stdout=subprocess.PIPE)
record("processes", [subprocess.check_output(["echo", "a"]) == "a\n", process.communicate()[0] == "a\n"])

packed = ""
packed += struct.pack("h", 1) + "\xff" + "\x00" * 2 + str(7)
with gzip.open("numbers.gz", "wb") as out:
    out.write(packed)
    out.write("".join(struct.pack("b", number) for number in range(2)))
data = gzip.open("numbers.gz").read()
record("bytes", [[ord(byte) for byte in data], map(ord, data), ord(data[2])])

spaces = re.compile(r"\s*")
record("split", [re.split("(\W+)?", "Mary went. ok"), spaces.split(" a b c", 2), re.split(r"\b", "a b"), re.split("x*|b", "abxc")])

sizes = {"n": math.ceil(2.5)}
record("division", [np.divide([7, -9], 2), np.divide(pixels, 256), np.divide([7.0], 2), reduce(operator.div, [7, 2])])
record("ceil", [7 / sizes["n"], 7 / math.floor(2.5), str(math.ceil(2.5)), range(int(math.ceil(1.5)))])
rate = 0.1
rate *= 0.1
record("float text", ["%d_%s.h5" % (1, rate), str(0.1 * 3), "{}_{:.2f}".format(1 / 3.0, rate), str(1e10 * 10), str(2.0 * 2)])

random.seed(1)
order = range(10)
shuffle(order)
record("seeded", [order, random.randint(0, 100), random.choice(order), random.randrange(9), random.randrange(9, 0, -2)])
record("samples", [random.sample(range(size), count) for size in (10, 21, 22, 85, 86, 999) for count in (5, 9)])
record("own generator", [random.Random(7).sample("abcdef", 3), random.random()])

record("translate", ["a,b!".translate(None, string.punctuation), "a,b".translate(string.maketrans("a", "c"), ",")])
best = highest = None
for score in np.array([-2.0, -1.0]):
    if score > best:
        best = score
    highest = max(highest, score)
record("none", [best, highest, min(None, 1)])


def pairs(items):
    items = iter(items)
    while True:
        yield [items.next() for _ in range(2)]  # The last item is dropped.


def one():
    yield 1
    raise StopIteration()

record("generators", [list(pairs(range(5))), list(one())])
index = [slice(None)] * 2
index[1] = slice(0, 1)
record("numpy", [image[index], np.histogram([1, 2, 2], 2, normed=True)[0]])

count = 1
global count


def counted():
    """The declaration comes late."""
    count += 1
    if count:
        global count

counted()
record("late global", count)
