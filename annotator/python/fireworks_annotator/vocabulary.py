"""The library functions and methods that compiled code may call. The analysis and the compiler share these lists."""

_LAZY = "enumerate filter iter map reversed zip".split()
_ITERTOOLS = """accumulate chain chain.from_iterable combinations combinations_with_replacement count cycle dropwhile
filterfalse islice pairwise permutations product repeat starmap takewhile""".split()
# These are compiled where their result is consumed at once.
ITERATORS = frozenset([*(f"builtins.{name}" for name in _LAZY), *(f"itertools.{name}" for name in _ITERTOOLS)])
BUILTINS = frozenset(_LAZY).union(
    """abs all any ascii bin bool bytearray bytes chr dict divmod float format frozenset hex int isinstance len list max
    min next oct ord pow range repr reversed round set sorted str sum tuple type""".split()
)

# CPython hands a finite argument of these straight to the C library.
LIBM = frozenset("acos asin atan cos cosh exp expm1 log10 log2 sin sinh tan tanh".split())
# CPython has algorithms of its own for these, which differ between versions, so compiled code calls CPython.
DELEGATED_FLOAT = frozenset(
    "acosh asinh atan2 atanh copysign degrees erf erfc fmod gamma hypot ldexp lgamma log1p radians remainder".split()
)
DELEGATED_INT = frozenset("comb factorial lcm perm".split())
MATH = (
    LIBM
    | DELEGATED_FLOAT
    | DELEGATED_INT
    | {
        *("ceil", "fabs", "floor", "gcd", "isfinite", "isinf", "isnan", "isqrt", "log", "pow", "sqrt", "trunc"),
        *("isclose", "prod"),
    }
)
RANDOM = frozenset("choice getrandbits randint random randrange shuffle uniform".split())
NUMPY = frozenset("empty empty_like ones zeros zeros_like".split())

# Functions and classes that are written in C, in modules that the action may not have imported.
OTHERS = frozenset(
    [
        *(f"itertools.{name}" for name in _ITERTOOLS),
        *(f"heapq.{name}" for name in "heapify heappop heappush heappushpop heapreplace".split()),
        *(f"bisect.{name}" for name in "bisect bisect_left bisect_right insort insort_left insort_right".split()),
        *"array.array collections.defaultdict collections.deque functools.reduce".split(),
    ]
)

# The methods of `str` that CPython can run for compiled code, each with the type of its result.
TEXT_METHODS = {
    name: result
    for result, names in {
        "str": """capitalize casefold center expandtabs format ljust lower lstrip removeprefix removesuffix replace
            rjust rstrip strip swapcase title upper zfill""",
        "bool": """endswith isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace
            istitle isupper startswith""",
        "int": "count find index rfind rindex",
        "list[str]": "rsplit split splitlines",
        "tuple[str,str,str]": "partition rpartition",
    }.items()
    for name in names.split()
}

FUNCTIONS = OTHERS.union(
    [f"builtins.str.{name}" for name in TEXT_METHODS],
    ["builtins.dict.fromkeys", "collections.Counter"],
    (
        f"{module}.{name}"
        for module, names in (("builtins", BUILTINS), ("math", MATH), ("random", RANDOM), ("numpy", NUMPY))
        for name in names
    ),
)

MUTATORS = frozenset(
    """add append appendleft clear difference_update discard extend insert intersection_update pop popitem popleft
    remove reverse setdefault sort symmetric_difference_update update""".split()
)
METHODS = MUTATORS.union(
    TEXT_METHODS,
    """bit_count bit_length copy decode difference encode get hex intersection is_integer isdisjoint issubset issuperset
    items join keys most_common symmetric_difference tolist union values""".split(),
)
ATTRIBUTES = frozenset({"shape", "size"})
# The keyword arguments that each function or method may be given.
KEYWORDS = {
    "builtins.enumerate": {"start"},
    "builtins.sum": {"start"},
    "builtins.zip": {"strict"},
    **dict.fromkeys(["builtins.min", "builtins.max"], {"key", "default"}),
    **dict.fromkeys(["builtins.sorted", "sort"], {"key", "reverse"}),
    **dict.fromkeys(["numpy.empty", "numpy.ones", "numpy.zeros"], {"dtype"}),
    **dict.fromkeys(["bisect.bisect", "bisect.bisect_left", "bisect.bisect_right"], {"lo", "hi"}),
    **{f"itertools.{name}": {"r"} for name in ("combinations", "combinations_with_replacement", "permutations")},
    "itertools.accumulate": {"func", "initial"},
    "itertools.count": {"start", "step"},
    "itertools.product": {"repeat"},
}
