"""A word cloud of skills."""

from collections.abc import Sequence

from matplotlib.font_manager import findfont
from matplotlib.patches import Patch
from wordcloud import WordCloud

from lsa_pipeline.apps.skills.curriculum import SkillShare
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.plots import Figure, create_figure, sanitize_labels

MAX_SKILLS = 80

_TYPE_COLORS = {"hard": "#1f5fa8", "knowledge": "#2a7f62", "soft": "#c8560f"}


def word_cloud(skills: Sequence[SkillShare], title: str = "") -> Figure:
    """Draw the 80 skills with the largest shares, sized by share and colored by type.

    Args:
        skills: For example, the result of `profile`, or the `missing` skills of a `gap`.
        title: The figure's title.

    Returns:
        A figure for `apps.pictures.save`.

    Raises:
        InputError: If `skills` is empty.
    """
    if not skills:
        raise InputError("There are no skills to draw in a cloud.")
    by_label: dict[str, SkillShare] = {}
    for skill in sorted(skills, key=lambda skill: -skill.share)[:MAX_SKILLS]:
        # WordCloud renders the text itself, so Matplotlib's escape of a dollar sign is removed.
        by_label.setdefault(sanitize_labels([skill.label])[0].replace(r"\$", "$"), skill)
    cloud = WordCloud(
        # Matplotlib bundles this font, which is proportional, unlike WordCloud's default.
        font_path=str(findfont("DejaVu Sans")),
        width=720,
        height=420,
        scale=2,
        background_color="white",
        prefer_horizontal=1,
        relative_scaling=0.5,
        max_font_size=44,
        min_font_size=6,
        margin=5,
        random_state=0,
        color_func=lambda label, **_: _TYPE_COLORS[by_label[label].type],
    ).generate_from_frequencies({label: skill.share for label, skill in by_label.items()})
    figure, axes = create_figure(11, 7, title)
    axes.imshow(cloud.to_array())
    axes.set_axis_off()
    types = {skill.type for skill in by_label.values()}
    handles = [Patch(color=color, label=name) for name, color in _TYPE_COLORS.items() if name in types]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return figure
