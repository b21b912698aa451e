import pytest

from tests.support.sources import read_source, write_file

LINKED_STYLES = '<link rel="stylesheet" href="site.css">'
LINKS = "".join(f'<li><a href="{name}.html">{name}</a>' for name in ("Welding", "Rigging", "Diving"))
LINK_TEXT = "• Welding\n• Rigging\n• Diving"


def read_page(tmp_path, content, name="t.html", **settings):
    result = read_source(write_file(tmp_path / name, content), id="$file", **settings)
    assert not result.rejects
    return result.texts["t"], result.omitted


@pytest.mark.parametrize(
    ("markup", "reason"),
    [
        ('<span style="DISPLAY : none !important">secret</span>', "hidden text"),
        ("<style>p .key, #x { display: none }</style><b class=key>secret</b>", "hidden text"),
        (
            "<style>@media screen and (min-width: 40em) { b { opacity: 0 } }</style><b>secret</b>",
            "hidden text",
        ),
        (
            "<style>b.key { display: none } b { display: inline }</style><b class=key>secret</b>",
            "hidden text",
        ),
        ('<style>b { display: none !important }</style><b style="display: inline">secret</b>', "hidden text"),
        ('<span style="visibility: hidden"><b>secret</b></span>', "hidden text"),
        ('<span style="font-size: 0">secret</span>', "hidden text"),
        ('<span style="color: #fff">secret</span>', "hidden text"),
        ('<font color="white">secret</font>', "hidden text"),
        ('<span style="position: absolute; left: -9999px">secret</span>', "hidden text"),
        ('<span style="mso-hide: all">secret</span>', "hidden text"),
        (f'{LINKED_STYLES}<span class="d-none">secret</span>', "hidden text"),
        ("<span hidden>secret</span>", "hidden text"),
        ('<span style="color: rgb(255 255 255)">secret</span>', "hidden text"),
        ('<b style="display: block; transform: scale(0)">secret</b>', "hidden text"),
        ('<b style="display: block; width: 0; overflow: hidden">secret</b>', "hidden text"),
        ('<b style="float: left; margin-left: -9999px">secret</b>', "hidden text"),
        ('<svg><text display="none">secret</text></svg>', "hidden text"),
        ("<template>secret</template>", "hidden text"),
        ('<b style="position: fixed; transform: rotate(-45deg)">DRAFT</b>', "watermark"),
        ("<del>secret</del>", "deleted text"),
        ("<s>secret</s>", "struck-out text"),
        ("<style>.c1 { text-decoration: line-through }</style><b class=c1>secret</b>", "struck-out text"),
        ('<input placeholder="secret">', "placeholder"),
        ("<!-- secret -->", "comment"),
    ],
)
def test_unseen_content_is_omitted_and_counted(tmp_path, markup, reason):
    assert read_page(tmp_path, f"<p>Drain {markup} it.</p>") == ("Drain it.", {reason: 1})


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<style>@media print { p { display: none } } p::after { display: none }</style><p>Oil", "Oil"),
        ("<style>p { display: none } p.open { display: block }</style><p class=open>Oil", "Oil"),
        (
            '<div style="visibility: hidden; font-size: 0">'
            '<p style="visibility: visible; font-size: 9pt">Oil',
            "Oil",
        ),
        ('<div style="background: navy"><p style="color: white">Oil', "Oil"),
        (f'{LINKED_STYLES}<p style="color: white" class="d-none d-md-block">Oil', "Oil"),
        ('<p style="color: white"><a href="oil.html">Oil</a>', "Oil"),
        ('<p style="opacity: 0; animation: fade-in 1s forwards">Oil', "Oil"),
        ('<p class="hidden" aria-hidden="true">Oil', "Oil"),
        ('<div style="height: 1%; overflow: hidden">Oil', "Oil"),
        ("<style>html { font-size: 100px } p { font-size: .12rem }</style><p>Oil", "Oil"),
        ('<style>@import "site.css";</style><p style="color: white">Oil', "Oil"),
        ('<div><svg style="position: absolute"></svg><p style="color: white">Oil', "Oil"),
        ('<h2><a class="toc-backref" href="#top" role="doc-backlink">Oil</a></h2>', "Oil"),
        ('<h2><a class="headerlink" href="#oil">Oil</a></h2>', "Oil"),
        ('<h2><span id="Skip_tracing">Skip tracing</span></h2>', "Skip tracing"),
        ('<dl><dt id="nav-lights">Nav lights<dd>Red</dl>', "Nav lights\nRed"),
        ("<figure><footer>Pump</footer></figure>", "Pump"),
        (
            "<div class=job><header>Welder</header></div><div class=job><header>Diver</header></div>",
            "Welder\nDiver",
        ),
        ("<math><mi>f</mi><mfenced><mi>x</mi><mi>y</mi></mfenced></math>", "f(x,y)"),
        ("<details><summary>Oil</summary>Drain it.</details>", "Oil\nDrain it."),
        (
            '<p>Open <span class="menu">Settings</span> and choose <button>Reset</button>.',
            "Open Settings and choose Reset.",
        ),
        ("<p>Use <button><b>Reset</b></button><button>Stop</button>", "Use Reset Stop"),
        ("<div id=navigation><h2>Navigation</h2><p>Plot a course.</div>", "Navigation\nPlot a course."),
        ("<div class=search>Sweep the area in a grid.</div>", "Sweep the area in a grid."),
        ("<ul class=menu><li>Soup<li>Bread</ul>", "• Soup\n• Bread"),
        (f"<h1>Courses</h1><ul>{LINKS}</ul>", f"Courses\n{LINK_TEXT}"),
        (f"<ul>{LINKS}</ul>", LINK_TEXT),
        (f"<main><ul>{LINKS}</ul></main>", LINK_TEXT),
        ("<header><h2>Pat Example</h2>Welder</header>", "Pat Example\nWelder"),
        ('<p style="display: flex"><span>Welder</span><span>Yard</span>', "Welder Yard"),
        ("<style>i { display: inline-block }</style><i>Welder</i><i>Yard</i>", "Welder Yard"),
        ('<b>Welder</b><i style="margin-left: 1em">Yard</i>', "Welder Yard"),
        ("<a href=a>welding</a><a href=b>rigging</a>", "welding rigging"),
        ('<p><span style="float: left">D</span>r<b>ai</b><i>n</i>', "Drain"),
        (
            '10<span style="vertical-align: super">3</span>m, 2<sup>nd</sup>, x<sup>n</sup>',
            "10^3 m, 2nd, x^n",
        ),
        (
            "<math><semantics><msup><mn>10</mn><mn>3</mn></msup><annotation>tex</annotation></semantics></math>",
            "10^3",
        ),
        ("<svg><title>icon</title><text>Pump</text><text>Valve</text></svg>", "Pump Valve"),
        (
            "Job:<input value=Welder><input type=checkbox checked>Fit"
            "<select><option>Day<option selected>Night</select>",
            "Job: Welder ☒ Fit Night",
        ),
    ],
)
def test_visible_content_is_read_with_its_word_boundaries(tmp_path, markup, expected):
    assert read_page(tmp_path, markup) == (expected, {})


@pytest.mark.parametrize(
    "template",
    [
        '<a href="#main">Skip to main content</a>{}',
        f"<ul>{LINKS}</ul>{{}}",
        f'{{}}<div class="siteMenu"><h3>Courses</h3><ul>{LINKS}</ul></div>',
        f"<main>{{}}</main><div><ul>{LINKS}</ul></div>",
        f"<main>{{}}<ul>{LINKS.replace('href', 'hreflang=de href')}</ul></main>",
        '{}<div><a href="/">Home</a> | <a href="a">Shop</a> | <a href="b">Contact</a></div>',
        '{}<div role="navigation">Up</div>',
    ],
)
def test_menus_are_omitted_and_counted(tmp_path, template):
    assert read_page(tmp_path, template.format("<h1>Oil</h1>")) == ("Oil", {"navigation": 1})


@pytest.mark.parametrize(
    "control",
    ['<a class="headerlink" href="#oil">¶</a>', '<span class="editsection">[<a href=e>edit</a>]</span>'],
)
def test_the_controls_in_a_heading_are_omitted(tmp_path, control):
    assert read_page(tmp_path, f"<h2>Oil{control}</h2>") == ("Oil", {"navigation": 1})


def test_markdown_follows_the_same_rule(tmp_path):
    links = "- [Welding](a.md)\n- [Rigging](b.md)\n- [Diving](c.md)\n"
    text = f"{links}\n# Oil\nUse ~~ten~~ five litres.<!-- secret -->\n"
    assert read_page(tmp_path, text, "t.md") == (
        f"{LINK_TEXT}\nOil\nUse five litres.",
        {"deleted text": 1, "comment": 1},
    )


@pytest.mark.parametrize("source_encoding", ["utf-8", "cp1251"])
@pytest.mark.parametrize(
    ("declaration", "encoding"),
    [
        ('<meta charset="windows-1252">', "cp1252"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">', "cp1252"),
        ('<meta charset="utf-8">', "utf-8"),
        ("", "utf-16"),
        ("", "utf-8-sig"),
    ],
)
def test_a_declared_encoding_overrides_that_of_the_source(tmp_path, declaration, encoding, source_encoding):
    page = f"{declaration}<p>Réparer l’aile".encode(encoding)
    assert read_page(tmp_path, page, encoding=source_encoding)[0] == "Réparer l’aile"


def test_a_page_without_a_declaration_has_the_encoding_of_the_source(tmp_path):
    assert read_page(tmp_path, "<p>Насос".encode("cp1251"), encoding="cp1251")[0] == "Насос"
    assert "not utf-8" in read_source(tmp_path).rejects[0]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("div b", "a d"),
        ("div>b", "a c d"),
        ("i + b", "a c d"),
        ("i ~ *", "a d"),
        ("div :not(p, i):nth-child(2)", "a c d"),
        (f"u {'div ' * 20} b", "a b c d"),  # backtracking over the ancestors would never end
    ],
)
def test_combinators_select_the_hidden_elements(tmp_path, selector, expected):
    markup = f"<u></u>{'<div>' * 80}<i>a</i> <b>b</b> <p><b>c</b></p>{'</div>' * 80} <b>d</b>"
    text, _ = read_page(tmp_path, f"<style>{selector} {{ display: none }}</style>{markup}")
    assert " ".join(text.split()) == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (f"<style>{'@layer{' * 5000}</style>", "nests CSS blocks"),
        (f"<style>{'a{}' * 2_000_000}</style>", "characters of CSS, over the limit"),
    ],
    ids=["nesting", "size"],
)
def test_css_over_a_limit_is_refused(tmp_path, markup, expected):
    assert expected in read_source(write_file(tmp_path / "t.html", markup)).rejects[0]
