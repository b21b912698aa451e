"""The reasons for which content is not read. Manifests store them, so their wording is fixed."""

from collections import Counter

type OmissionCounts = Counter[str]  # by reason

CHART_DATA = "chart data"
COMMENT = "comment"
CONTENTS = "table of contents"
DELETED_TEXT = "deleted text"
EMBEDDED_OBJECT = "embedded object"
FORM_CONTROL = "form control"
FRONT_MATTER = "front matter"
HIDDEN_SLIDE = "hidden slide"
HIDDEN_TEXT = "hidden text"
IMAGE = "image"
IMAGE_PAGE = "page that is only a picture"  # reported as a dropped record
INDEX = "index"
NAVIGATION = "navigation"
PHONETIC_GUIDE = "phonetic guide"
PLACEHOLDER = "placeholder"
RUNNING_HEADER = "running header or footer"
STRUCK_OUT_TEXT = "struck-out text"
UNKNOWN_SYMBOL = "unknown symbol"
WATERMARK = "watermark"
