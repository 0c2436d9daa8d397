"""Users' names as identifiers and strings of C and C++."""

import re
import unicodedata
from collections.abc import Iterable

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
contract_assert decltype default delete do double dynamic_cast else enum explicit export extern false float
for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
# Those of the compiler and of the usual headers that could also be a variable's name.
_MACROS = """
BUFSIZ CR0 CR1 CR2 CR3 CS5 CS6 CS7 CS8 B0 B50 B75 E2BIG EDOM EIO EOF ERANGE ETIME FALSE HUGE HZ I INFINITY NAN
NDEBUG NULL PI TRUE complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix
"""
RESERVED = frozenset([*_KEYWORDS.split(), *_MACROS.split(), "std", "hltml"])
_FAMILIES_OF_MACROS = re.compile(r"(M_(PI|E|LN|LOG|SQRT|[12]_)|HLTML_|(U?INT|FLT|DBL|SIZE|RAND)\d*_M).*")
# A library or a header of one of these names would hide the system's from the compiler.
_SYSTEM_NAMES = """
c m dl rt z gcc gcc_s pthread util assert complex ctype endian errno error features float inttypes limits link
locale malloc math memory sched search signal stddef stdint stdio stdlib string strings time unistd values
"""


def is_identifier(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text) is not None


def hides_system_file(name: str) -> bool:
    return name in _SYSTEM_NAMES.split()


def identifier(text: str) -> str:
    """``log(Tau_pt)`` gives ``log_Tau_pt``, ``1p`` gives ``x1p``, and a Greek letter its name."""
    plain = re.sub(
        r"[\u0391-\u03c9]", lambda letter: _spelled(letter[0]), unicodedata.normalize("NFKD", text)
    )
    words = re.findall(r"[A-Za-z0-9]+", plain.encode("ascii", "ignore").decode())
    joined = "_".join(words)
    return joined if is_identifier(joined) else f"x{joined}"


def _spelled(letter: str) -> str:
    word = unicodedata.name(letter, "").rpartition(" ")[2]
    return word.capitalize() if letter.isupper() else word.lower()


class Scope:
    """Gives out identifiers that differ from each other, from ``taken`` and from all reserved words."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)

    def __call__(self, texts: Iterable[str]) -> list[str]:
        """A text that can be used as it is keeps its spelling, wherever it stands among the others."""
        texts, names = list(texts), {}
        for place, text in sorted(enumerate(texts), key=lambda pair: identifier(pair[1]) != pair[1]):
            stem = name = identifier(text)
            if name in RESERVED or _FAMILIES_OF_MACROS.fullmatch(name):
                name += "_"
            number = 1
            while name in self.taken:
                name = f"{stem}_{(number := number + 1)}"
            self.taken.add(name)
            names[place] = name
        return [names[place] for place in range(len(texts))]


def literal(text: str) -> str:
    """A string literal, which is also harmless at the end of a ``//`` comment."""
    safe = range(ord(" "), ord("~") + 1)
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if b in safe and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
