"""What became of the names that NumPy, SciPy, scikit-learn, pandas and others have removed."""

import functools

from tfload.migrate.catalog import renamed, table


def _moved(old: str, new: str, names: str) -> dict[str, str]:
    """`names` has `same` or `old:new`, between spaces."""
    pairs = (name.partition(":") for name in names.split())
    return {f"{old}.{before}": f"{new}.{after or before}" for before, _, after in pairs}


_LEGACY = "tfload.legacy"
_SELECTION = "sklearn.model_selection"
_WINDOWS = (
    "barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine exponential flattop gaussian "
    "general_gaussian hamming hann hanning:hann kaiser nuttall parzen triang tukey"
)
_ABSTRACT = (
    "Callable Container Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping "
    "MutableSequence MutableSet Sequence Set Sized ValuesView"
)
# Submodules whose names their package gives.
_PRIVATE_NOW = {
    "numpy.lib": "arraypad arraysetops function_base index_tricks shape_base twodim_base type_check nanfunctions",
    "scipy.ndimage": "filters fourier interpolation measurements morphology",
    "scipy.stats": "stats",
    "scipy.sparse": "csr csc coo lil dok dia construct",
    "scipy.sparse.linalg": "eigen.arpack eigen dsolve isolve",
    "sklearn.datasets": "base samples_generator svmlight_format",
    "sklearn.decomposition": "pca nmf truncated_svd kernel_pca",
    "sklearn.metrics": "classification ranking regression scorer",
    "sklearn.preprocessing": "data label",
    "sklearn.linear_model": "logistic base ridge stochastic_gradient",
    "sklearn.manifold": "t_sne",
    "sklearn.cluster": "k_means_",
    "sklearn.ensemble": "forest",
    "sklearn.svm": "classes",
    "skimage.morphology": "selem grey",
}
SUCCESSORS = {
    **_moved("numpy", "builtins", "bool float int object str complex long:int unicode:str"),
    **_moved("numpy", "numpy", "Inf:inf Infinity:inf infty:inf PINF:inf NaN:nan NAN:nan bool8:bool_ float_:float64"),
    **_moved("numpy", "numpy", "string_:bytes_ string0:bytes_ unicode_:str_ unicode0:str_ str0:str_ int0:intp"),
    **_moved("numpy", "numpy", "uint0:uintp object0:object_ void0:void complex_:complex128 cfloat:complex128"),
    **_moved("numpy", "numpy", "singlecomplex:complex64 longfloat:longdouble longcomplex:clongdouble"),
    **_moved("numpy", "numpy", "clongfloat:clongdouble product:prod cumproduct:cumprod round_:round alltrue:all"),
    **_moved("numpy", "numpy", "sometrue:any mat:asmatrix rank:ndim row_stack:vstack typeDict:sctypeDict"),
    **_moved("numpy", "numpy", "issubsctype:issubdtype ndfromtxt:genfromtxt"),
    **_moved("numpy", "numpy.exceptions", "AxisError ComplexWarning RankWarning TooHardError"),
    **_moved("numpy", "numpy.exceptions", "ModuleDeprecationWarning VisibleDeprecationWarning"),
    **_moved("numpy", _LEGACY, "asscalar alen asfarray in1d msort trapz cast NINF PZERO NZERO"),
    **{f"numpy.{name}": name for name in ("math", "sys", "warnings")},
    **{"numpy.loads": "pickle.loads", "numpy.safe_eval": "ast.literal_eval", "numpy.lib.pad": "numpy.pad"},
    **{"numpy.DataSource": "numpy.lib.npyio.DataSource", "numpy.linalg.linalg": "numpy.linalg"},
    **{"numpy.issubclass_": "builtins.issubclass", "numpy.compare_chararrays": "numpy.char.compare_chararrays"},
    **_moved("scipy.misc", _LEGACY, "imread imsave imresize imrotate imfilter imshow toimage fromimage bytescale"),
    **_moved("scipy.misc.pilutil", _LEGACY, "imread imsave imresize imrotate toimage fromimage bytescale"),
    **_moved("scipy.misc", "scipy.special", "comb factorial factorial2 factorialk logsumexp"),
    **_moved("scipy.misc", "scipy.datasets", "ascent face electrocardiogram"),
    **_moved("scipy.signal", "scipy.signal.windows", _WINDOWS),
    **_moved("scipy.integrate", "scipy.integrate", "trapz:trapezoid cumtrapz:cumulative_trapezoid simps:simpson"),
    **_moved("scipy.linalg", "numpy", "kron tri tril triu"),
    **_moved("scipy", "numpy.random", "rand randn"),
    **{"scipy.ndimage.imread": f"{_LEGACY}.imread", "scipy.ndimage.io.imread": f"{_LEGACY}.imread"},
    **{"scipy.misc.pade": "scipy.interpolate.pade", "scipy.linalg.pinv2": "scipy.linalg.pinv"},
    **{"scipy.ifft": "numpy.fft.ifft", "scipy.logn": "numpy.emath.logn"},
    **{f"sklearn.{name}": _SELECTION for name in ("cross_validation", "grid_search", "learning_curve")},
    **_moved("sklearn.cross_validation", _LEGACY, "KFold StratifiedKFold LeaveOneOut"),
    **_moved("sklearn.cross_validation", _LEGACY, "ShuffleSplit StratifiedShuffleSplit"),
    **_moved("sklearn.metrics", "sklearn.metrics", "calinski_harabaz_score:calinski_harabasz_score"),
    **_moved("sklearn.metrics", _LEGACY, "jaccard_similarity_score"),
    **_moved(
        "networkx", _LEGACY, "adjacency_matrix adj_matrix:adjacency_matrix to_numpy_matrix to_scipy_sparse_matrix"
    ),
    **_moved("networkx", _LEGACY, "laplacian_matrix normalized_laplacian_matrix connected_component_subgraphs"),
    **_moved("networkx", "networkx", "from_scipy_sparse_matrix:from_scipy_sparse_array OrderedGraph:Graph"),
    **_moved("networkx", "networkx", "from_numpy_matrix:from_numpy_array OrderedDiGraph:DiGraph"),
    "matplotlib.cm.get_cmap": "matplotlib.pyplot.get_cmap",
    **{"sklearn.externals.joblib": "joblib", "sklearn.externals.six": "six"},
    **{"sklearn.utils.linear_assignment_.linear_assignment": f"{_LEGACY}.linear_assignment"},
    **{"sklearn.lda.LDA": "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"},
    **{"sklearn.qda.QDA": "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis"},
    **{"pandas.np": "numpy", "pandas.datetime": "datetime.datetime"},
    **{"pandas.tools.plotting": "pandas.plotting", "pandas.io.json.json_normalize": "pandas.json_normalize"},
    **{"pandas.util.testing": "pandas.testing", "pandas.scatter_matrix": "pandas.plotting.scatter_matrix"},
    **_moved("PIL.Image", "PIL.Image", "ANTIALIAS:LANCZOS CUBIC:BICUBIC LINEAR:BILINEAR fromstring:frombytes"),
    **_moved("skimage.measure", "skimage.metrics", "compare_psnr:peak_signal_noise_ratio"),
    **_moved("skimage.measure", "skimage.metrics", "compare_ssim:structural_similarity compare_mse:mean_squared_error"),
    **_moved("skimage.measure", "skimage.metrics", "compare_nrmse:normalized_root_mse"),
    **_moved("skimage.color", "skimage.color", "rgb2grey:rgb2gray grey2rgb:gray2rgb"),
    **{"skimage.measure.marching_cubes_lewiner": "skimage.measure.marching_cubes", "skimage.util.pad": "numpy.pad"},
    **{"skimage.morphology.watershed": "skimage.segmentation.watershed"},
    **{"skimage.morphology.skeletonize_3d": "skimage.morphology.skeletonize"},
    **_moved("collections", "collections.abc", _ABSTRACT),
    **_moved("base64", "base64", "encodestring:encodebytes decodestring:decodebytes"),
    **{"time.clock": "time.process_time", "inspect.getargspec": f"{_LEGACY}.getargspec"},
    **_moved("fractions", _LEGACY, "gcd"),
    **_moved("pkg_resources", _LEGACY, "resource_filename"),
    **{"pkg_resources.parse_version": "packaging.version.parse"},
    **{
        f"gensim.models{module}.Word2Vec.load_word2vec_format": "gensim.models.KeyedVectors.load_word2vec_format"
        for module in ("", ".word2vec")
    },
    **{"os.errno": "errno", "cgi.escape": "html.escape"},
    **{
        f"{package}.{name}": "numpy" if package == "numpy.lib" else package
        for package, names in _PRIVATE_NOW.items()
        for name in names.split()
    },
}
# What to use for a removed name that has no faithful successor.
REMEDIES = {
    "scipy.misc": "",
    **{
        f"pkg_resources.{name}": "Use importlib.resources or importlib.metadata."
        for name in ("get_distribution", "require", "resource_stream", "resource_string", "resource_listdir")
    },
    "sklearn.datasets.fetch_mldata": "",
    "sklearn.preprocessing.Imputer": "Use sklearn.impute.SimpleImputer.",
    "sklearn.mixture.GMM": "Use sklearn.mixture.GaussianMixture.",
    "sklearn.decomposition.RandomizedPCA": 'Use PCA with svd_solver="randomized".',
    **dict.fromkeys(("networkx.read_gpickle", "networkx.write_gpickle"), "Use pickle.load and pickle.dump."),
    "skimage.draw.circle": "Use skimage.draw.disk, which takes the center as a pair.",
    **{f"sklearn.{name}": "" for name in ("lda", "qda", "utils.linear_assignment_")},
    **{
        f"sklearn.cross_validation.{name}": "Use the splitters of sklearn.model_selection."
        for name in ("LabelKFold", "LabelShuffleSplit", "LeaveOneLabelOut", "LeavePLabelOut", "LeavePOut")
    },
}
PACKAGES = {name.partition(".")[0] for name in SUCCESSORS}


@functools.cache
def _removed() -> dict[str, set[str]]:
    return {module: set(names.split()) for module, names in table("removed_names.txt").items()}


@functools.cache
def successor(name: str) -> str | None:
    if name.partition(".")[0] not in PACKAGES or (name in REMEDIES and name not in SUCCESSORS):
        return None
    package, _, rest = name.partition(".")
    new = renamed(name, SUCCESSORS)
    # SciPy once gave all of NumPy's names.
    if new is None and package == "scipy" and rest.partition(".")[0] in _removed()["scipy"]:
        return successor(f"numpy.{rest}") or f"numpy.{rest}"
    return new and (successor(new) or new)


@functools.cache
def removed_part(name: str) -> str:
    """The name as far as its first part that is gone, or nothing."""
    parts = name.split(".")
    if parts[0] not in PACKAGES:
        return ""
    prefixes = [".".join(parts[:length]) for length in range(2, len(parts) + 1)]
    for prefix in reversed(prefixes):
        module, _, last = prefix.rpartition(".")
        if prefix in SUCCESSORS or prefix in REMEDIES or last in _removed().get(module, ()):
            return prefix
    return ""
