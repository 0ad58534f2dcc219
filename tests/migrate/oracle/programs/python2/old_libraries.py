import ConfigParser, inspect, io, json, random, time

import h5py
import numpy as np
import scipy
import scipy.misc
import scipy.sparse
import scipy.stats
from PIL import Image
from scipy import misc, ndimage
from scipy.misc import imread, imresize, logsumexp
from scipy.ndimage.filters import uniform_filter
from scipy.signal import hann
from sklearn import cross_validation
from sklearn.cross_validation import KFold, train_test_split
from sklearn.metrics import jaccard_similarity_score

from recording import fixed, record

print "floats are stretched, and bytes are not"
gray, color = fixed((5, 6)), fixed((5, 6, 3), 1)
pixels = misc.bytescale(color)
record("bytescale", [pixels, misc.bytescale(gray, 0, 0.4, 200, 10), misc.bytescale(np.arange(5)), misc.bytescale(np.ones(2))])
for name, image in [("gray", gray), ("color", color), ("dim", pixels // 4), ("alpha", fixed((5, 6, 4)))]:
    scipy.misc.imsave("a.png", image)
    record(name, [imread("a.png"), ndimage.imread("a.png", mode="RGB"), imread("a.png", mode="L").shape])
record("flatten", imread("a.png", flatten=True))
for interp in "nearest", "bilinear", "bicubic", "lanczos":
    record(interp, [imresize(color, (2, 4), interp), imresize(gray, [7, 8], interp=interp)])
record("sizes", [imresize(pixels, 50), imresize(pixels, 0.7), imresize(gray, (2, 2), mode="F")])
record("rotate", [misc.imrotate(gray, 30), misc.imrotate(pixels, 90, "nearest")])
record("filter", misc.imfilter(gray, "smooth"))
record("channels first", misc.fromimage(misc.toimage(fixed((3, 2, 5)), cmin=0.0, cmax=1.0)))
record("modes", [misc.fromimage(misc.toimage(gray, mode=mode)) for mode in "PIF"])
record("pillow", np.array(Image.fromarray(pixels).resize((2, 2), Image.ANTIALIAS)))
record("scipy", [logsumexp([1, 2]), misc.comb(5, 2), hann(4), uniform_filter(gray, 3), scipy.zeros(2, scipy.float_)])

record("folds", [list(KFold(7, n_folds=3)), list(KFold(7, 2, shuffle=True, random_state=1)), len(KFold(4))])
labels = [0, 1, 1, 0, 1, 1, 1, 0, 1, 0]
record("stratified", list(cross_validation.StratifiedKFold(labels, 3, True, 2)))

record("names", [np.asscalar(np.ones(1)), np.NINF < 0, np.in1d([[1, 2]], [2]), np.trapz([1, 2]), np.alen([1]), np.rank(gray)])
record("more names", [np.asfarray([1]), np.msort([[2], [1]]), np.cast["int32"](1.5), np.math.factorial(3), np.bool(2)])
record("stack", np.vstack(np.ones(2) * row for row in range(2)))
record("bytes", np.fromstring(np.arange(2).tostring(), np.int))
rows = [[1, 2], [3]]
record("ragged", [np.array(rows).shape, np.array(zip(rows, [0, 1])).shape, np.asarray(rows)[::-1].tolist()])
record("float sizes", [np.linspace(0, 1, 6 / 2.0), random.randint(1, np.floor(1.5)), random.sample(set("a"), 1)])
record("standard", [time.clock() > 0, inspect.getargspec(lambda a, b=1: 0)])

rows = np.array([[0, 1], [1, 1], [0, 0]])
record("jaccard", [jaccard_similarity_score([0, 1, 1], [0, 1, 0]), jaccard_similarity_score(rows, rows[[1, 1, 2]], False)])
with h5py.File("a.h5", "w") as file:
    file.create_dataset("names", data=np.array(["x", "yy"]))
    file["more"] = ["z"]
    file.create_group("inner").attrs["kinds"] = np.array(["k"])
    texts = [file["names"].value[1], np.array(file.get("more"))[0], list(file["names"])[0], file["inner"].attrs["kinds"][0]]
    record("strings in HDF5", ["-".join(texts), file["names"].dtype.str, sorted(file.attrs)])
log = open("log", "w", 0)
log.write("no line end")
record("unbuffered", open("log").read())
level = 255 / 1.0
record("hex", "%x %03X %o" % (level, level, 8))
record("nearest by default", np.array(Image.fromarray(pixels).resize((2, 2))))
drawn = np.random.choice([7], 1)
table = np.zeros(2)
table[0] = drawn
record("one element", [table, "%.1f" % drawn, float(drawn), np.sum(n for n in range(3)), np.array([1], copy=False)])
np.save("ragged", [np.ones(1), np.ones(2)])
record("lists", [len(np.random.permutation([[1], [1, 2]])), np.load("ragged.npy", allow_pickle=True).shape])
record("methods", [scipy.sparse.eye(2).A, gray.ptp(), scipy.stats.mode([1, 1, 2])[0][0], np.percentile([1, 2], 50, interpolation="lower")])
open("settings", "w").write("[a]\nb = 1 ; one\nc = 1\nc = 2\n")
settings = ConfigParser.ConfigParser()
settings.read("settings")
record("settings", [settings.get("a", "b"), settings.get("a", "c"), json.loads("1", encoding="utf8"), io.open("log", "rU").read()])
record("beside numbers", [[np.ravel(item) for item in np.asarray([0, drawn, drawn]) + 1], np.array([0.5, drawn]).dtype.name])
