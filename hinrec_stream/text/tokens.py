"""Cleaning and tokens (hin-trust 4.1). Every post and comment passes through here."""

import functools
import html
import re
import unicodedata
from collections.abc import Callable

MAX_CHARACTERS = 4_000  # the rest of a longer text is not read

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0eff"  # vowel signs, which \w leaves out
_LETTERS = rf"(?:[^\W_{_HAN}{_HIRAGANA}{_KATAKANA}]+|[{_MARKS}]+)++"

# Each repeat is bounded or consumes what it scans, so no input takes quadratic time.
_MARKUP = re.compile(r"<!--[^<>]*+>|</?[a-zA-Z][a-zA-Z0-9]{0,15}(?:\s[^<>]*+)?/?>")
_NOT_PROSE = re.compile(
    r"[hH][tT][tT][pP][sS]?://[!-~]*|www\.[a-zA-Z0-9][!-~]*"
    r"|(?://|回复|回覆|RT )?@[\w-]{1,64}(?:[.@][a-zA-Z0-9-]{1,64}){0,6}[:：]?"
    r"|转发微博|轉發微博"  # what Weibo writes for someone who adds no words
)
_TOKEN = re.compile(
    rf"[{_HAN}]{{1,200}}"
    rf"|\[[{_HAN}a-z]{{1,8}}\]"  # Weibo's emoticons, such as [哈哈]
    r"|[:;=]['-]?(?:[()]|[dp/](?![a-z0-9/]))|</?3(?!\d)|\^_*+\^|t_t|-_-|>_<"
    rf"|{_LETTERS}(?:'[a-z]{{1,2}}\b)?"
    rf"|[{_HIRAGANA}]+|[{_KATAKANA}]+"
    r"|[\u2600-\u27bf\u2b50\U0001f300-\U0001f3fa\U0001f400-\U0001faff]"
    r"|(?:[!?.]{2}|[!?,.;~])(?![!?,.;~])|[#\"“《【:]"  # of a run of marks, only its end
)
_LONGEST_TOKEN = 40

# A language in a script of its own shares no word with English, so its stop words always apply.
_DISTINCT_LANGUAGES = ("en", "zh", "ja", "ko", "ru", "uk", "ar", "fa", "he", "hi", "bn", "el", "th")
_LATIN_LANGUAGES = ("es", "pt", "fr", "de", "it", "nl", "tr", "id", "pl")


def clean(text: str) -> str:
    """Take out HTML, links and mentions, and decode entities.

    >>> clean('<p>@ann: fish &amp; chips https://example.com/a</p>')
    'fish & chips'
    """
    text = text[:MAX_CHARACTERS]
    if "<" in text:
        text = _MARKUP.sub(" ", text)
    if "&" in text:
        text = html.unescape(text)
    return " ".join(_NOT_PROSE.sub(" ", text).split())


def tokens(text: str) -> list[str]:
    """The lower-case words, emoticons and punctuation of a text, in order.

    >>> tokens("I don’t like it :( 我不喜欢！！[怒]")
    ['i', "don't", 'like', 'it', ':(', '我', '不', '喜欢', '!!', '[怒]']
    """
    plain = unicodedata.normalize("NFKC", clean(text)).lower().replace("’", "'").replace("。", ".")
    found: list[str] = []
    for piece in _TOKEN.findall(plain):
        if len(piece) > 1 and is_han(piece):
            found += _cutter()(piece)
        else:
            found.append(piece[:_LONGEST_TOKEN])
    return found


def words(text: str) -> list[str]:
    """The content words of a text, in order: no stop words, numbers, emoticons or single letters.

    >>> words("The team's football final, 今天的比赛很精彩 [哈哈]")
    ['team', 'football', 'final', '今天', '比赛', '精彩']
    """
    always, latin = _stop_words()
    found = [token.removesuffix("'s") for token in tokens(text)]
    content = [token for token in found if token not in always and _is_word(token)]
    # "war" and "die" are stop words in German, so these lists apply only to a text that is full of them.
    foreign = sum(token in latin for token in content)
    if foreign > 2 and 5 * foreign > len(found):
        return [token for token in content if token not in latin]
    return content


def is_han(token: str) -> bool:
    """Whether a token is a Chinese word."""
    return "\u3400" <= token < "\ua000"


def _is_word(token: str) -> bool:
    return 1 < len(token) < _LONGEST_TOKEN and token[0].isalpha() and "_" not in token


@functools.cache
def _cutter() -> Callable[[str], list[str]]:
    import rjieba  # loads a dictionary, which a stream without Chinese never needs

    return rjieba.cut


@functools.cache
def _stop_words() -> tuple[frozenset[str], frozenset[str]]:
    from stopwordsiso import stopwords

    return frozenset(stopwords(_DISTINCT_LANGUAGES)), frozenset(stopwords(_LATIN_LANGUAGES))
