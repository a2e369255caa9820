"""The library functions and methods that compiled code may call. The analysis and the compiler share these lists."""

ITERATORS = frozenset({"range", "enumerate", "zip", "reversed"})
BUILTINS = ITERATORS | {
    *("abs", "all", "any", "bool", "chr", "divmod", "float", "int", "len", "list"),
    *("max", "min", "ord", "pow", "round", "sorted", "sum"),
}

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
    }
)
RANDOM = frozenset("choice getrandbits randint random randrange shuffle uniform".split())
NUMPY = frozenset("empty empty_like ones zeros zeros_like".split())

FUNCTIONS = frozenset(
    f"{module}.{name}"
    for module, names in (("builtins", BUILTINS), ("math", MATH), ("random", RANDOM), ("numpy", NUMPY))
    for name in names
)

MUTATORS = frozenset("append clear extend insert pop reverse sort".split())
METHODS = MUTATORS | {"bit_length", "copy", "count", "index"}
ATTRIBUTES = frozenset({"shape", "size"})
# The keyword arguments that each function or method may be given.
KEYWORDS = {
    "builtins.enumerate": "start",
    "builtins.sorted": "reverse",
    "sort": "reverse",
    "numpy.empty": "dtype",
    "numpy.ones": "dtype",
    "numpy.zeros": "dtype",
}
