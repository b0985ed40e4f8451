"""The emotion model (dmhr 3-11). Using it needs neither torch nor gensim; training imports them."""

from hinrec_stream.text.emotion.fusion import prefilter
from hinrec_stream.text.emotion.model import EmotionModel, Model
from hinrec_stream.text.emotion.storage import load, save
from hinrec_stream.text.emotion.stream import refresh
from hinrec_stream.text.emotion.training import Recipe, train

__all__ = ["EmotionModel", "Model", "Recipe", "load", "prefilter", "refresh", "save", "train"]
