"""The Python that a formula may contain: columns, numbers, arithmetic and known transforms.

Formulas are evaluated again when a saved fit is loaded, so nothing else may get through.
"""

import ast
import keyword
import re
from dataclasses import dataclass, field

from gdpar.core.errors import FormulaError

_MATH = "log log10 log2 exp exp2"
_NUMPY = (
    f"{_MATH} log1p expm1 sqrt cbrt square power abs absolute sign sin cos tan tanh arcsin "
    "arcsinh arctan floor ceil round minimum maximum clip where"
)
_CONTRASTS = "treatment sum helmert diff poly SAS"
FUNCTIONS = frozenset(
    f"{_MATH} C I bs cc cr cs poly center scale standardize Treatment Sum Helmert Diff Poly".split()
    + [f"np.{name}" for name in _NUMPY.split()]
    + [f"contr.{name}" for name in _CONTRASTS.split()]
)
_CONSTANTS = {"np.pi", "np.e"} | {name for name in FUNCTIONS if name.startswith("contr.")}
# These are also likely names of columns, which they are anywhere but in C(x, Treatment).
_CODINGS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_QUOTED = r"""`[^`'"\\]+`|'[^`'"\\]*'|"[^`'"\\]*\""""
_PLAIN = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Constant)
_SIGNS = (ast.operator, ast.unaryop, ast.cmpop, ast.expr_context)
_KEYWORDS = set(keyword.kwlist) - {"True", "False", "None", "in", "not"}

Aliases = dict[tuple[str, type | None], str]
"""By a column's name, and what a boolean column is there: a float, a bool or, if None, a factor."""


@dataclass
class Variables:
    """The columns that some expressions read, in order of appearance."""

    names: list[str] = field(default_factory=list)
    categorical: set[str] = field(default_factory=set)
    """Those wrapped directly in `C()`."""
    width: int = 1
    """The columns that one expression asks for, as in poly(x, 3) or bs(x, df=9)."""

    def add(self, other: Variables) -> None:
        self.names += [name for name in other.names if name not in self.names]
        self.categorical |= other.categorical


def names_in(text: str) -> list[str]:
    """The words of any library's formula that could be columns. Nothing is checked or run."""
    pattern = (
        r"""Q\(['"](.+?)['"]\)|`(.+?)`|'.*?'|".*?"|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=[^=]))"""
    )
    return list(dict.fromkeys(filter(None, map("".join, re.findall(pattern, text)))))


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"`[^`]*`|[^\W\d][\w.]*", text))


def is_literal(text: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+", text))


def variables_in(expression: str) -> Variables:
    """The columns that one expression reads. Raises if it does anything but compute on them."""
    return aliased(expression, {})[1]


def aliased(expression: str, aliases: Aliases) -> tuple[str, Variables]:
    """The expression as it is evaluated, and the columns that it reads.

    Each column goes by an alias, which is added to `aliases`. So no name can be a Python keyword
    or hide a function, and a boolean column can be a factor in one place and a number in another.
    """
    found = Variables()

    def alias(name: str, kind: type | None) -> str:
        found.add(Variables([name]))
        return aliases.setdefault((name, kind), f"_{len(aliases)}_")

    if is_name(expression):
        return alias(expression.strip("`"), None), found
    tree, quoted = _parsed(expression[1:-1].strip() if expression[0] == "{" else expression)

    def visit(node: ast.AST, kind: type | None = float) -> None:
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func)
            _check_function(function, expression)
            if function in ("bs", "cc", "cr", "cs", "poly"):
                found.width = max(found.width, _basis_width(node, expression))
            if function == "C" and node.args and isinstance(node.args[0], ast.Name):
                found.categorical.add(quoted.get(node.args[0].id, node.args[0].id))
            for at, argument in enumerate((*node.args, *(k.value for k in node.keywords))):
                if not (function == "C" and at and ast.unparse(argument) in _CODINGS):
                    visit(argument, None if function == "C" else float)
        elif isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in _CONSTANTS:
            pass
        elif isinstance(node, ast.Name):
            node.id = alias(quoted.get(node.id, node.id), kind)
        elif isinstance(node, _PLAIN + _SIGNS) and not _unbounded(node):
            logical = isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr | ast.Invert)
            for child in ast.iter_child_nodes(node):
                visit(child, bool if logical else float)
        else:
            raise FormulaError(
                f"{expression!r} is more than arithmetic on columns. Compute it as a column "
                "first, or put an unusual column name in `backticks`."
            )

    visit(tree.body)
    return ast.unparse(tree), found


def _parsed(expression: str) -> tuple[ast.Expression, dict[str, str]]:
    """Its syntax tree, and the name behind each stand-in for one that Python cannot read."""
    # formulaic and Python must agree on where each quotation ends, or code could hide in one.
    if re.search(r"""[`'"\\#]""", re.sub(_QUOTED, "", expression)):
        raise FormulaError(
            f"Cannot read {expression!r}: within a call, names and labels may not hold quotation "
            "marks or backslashes. Rename them, or compute the term as a column."
        )
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[0][0] != "`" and match[0] not in _KEYWORDS:
            return match[0]
        quoted[name := f"_q{len(quoted)}_"] = match[0].strip("`")
        return name

    try:
        return ast.parse(re.sub(rf"{_QUOTED}|\w+", stand_in, expression), mode="eval"), quoted
    except SyntaxError, ValueError, RecursionError:
        raise FormulaError(
            f"{expression!r} is more than arithmetic on columns, or cannot be read. Put an "
            "unusual column name in `backticks`."
        ) from None


def _basis_width(call: ast.Call, expression: str) -> int:
    sizes = [*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("df", "degree"))]
    values = [size.value if isinstance(size, ast.Constant) else "" for size in sizes]
    if not all(value is None or isinstance(value, int) for value in values):
        raise FormulaError(f"In {expression!r}, df and degree must be whole numbers.")
    return max([1, *(value for value in values if isinstance(value, int))])


def _unbounded(node: ast.AST) -> bool:
    """Whether Python itself would do arithmetic of any size, as in 9**9**9 or [0] * 10**12."""
    if not isinstance(node, ast.BinOp):
        return False
    if any(
        isinstance(side, ast.List | ast.Tuple)
        or (isinstance(side, ast.Constant) and isinstance(side.value, str | bytes))
        for side in (node.left, node.right)
    ):
        return True
    if not isinstance(node.op, ast.Pow | ast.LShift):
        return False
    on_columns = any(isinstance(part, ast.Name) for part in ast.walk(node))
    return not on_columns and not re.fullmatch(
        r"[\d.]+ \*\* \(?-?\d{1,2}(\.\d+)?\)?", ast.unparse(node)
    )


def _check_function(name: str, expression: str) -> None:
    if name in ("s", "te", "a", "b", "W", "offset", "trials", "event", "limits"):
        raise FormulaError(
            f"{name}(...) must stand as a term of its own, not inside {expression!r}. "
            "For a smooth that varies with x, write s(z, by=x)."
        )
    if name not in FUNCTIONS:
        hint = (
            f"Did you mean np.{name}?" if f"np.{name}" in FUNCTIONS else "Compute it as a column."
        )
        raise FormulaError(f"A formula cannot call {name}(), as in {expression!r}. {hint}")
