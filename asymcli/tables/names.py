"""Names of columns and of a category's values, which people spell in more than one way."""

import re
import unicodedata


def name_key(name: str) -> str:
    """What two spellings of one name have in common.

    >>> name_key(" Vol of-Vol ")
    'vol_of_vol'
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())
