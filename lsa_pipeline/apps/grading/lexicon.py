"""English and Russian word lists for conflict detection. Words are separated by whitespace."""

# Each line is an axis: near-synonyms, a slash, and their opposites. Regular inflections are implied.
# The first axis is magnitude. An opposite that only adds "un", "non" or "не" needs no entry.
OPPOSITES = """
increase rise rose risen raise grow grew high more most greater large big boost elevate up
    увеличивается увеличивать увеличить повышается повышает растет возрастает больше выше высокий
    / decrease fall fell drop reduce lower low less least few small decline diminish down
    уменьшается уменьшать уменьшить снижается снижает понижается падает меньше ниже низкий
cause promote allow enable permit encourage / prevent inhibit block disable discourage
tighten tight затянуть затягивать затяните / loosen loose slacken ослабить ослаблять ослабьте
open открыть открытый откройте разомкнута / close shut закрыть закрытый закройте замкнута
start begin began continue resume начинается / stop cease halt прекращается
on включить включен / off выключить выключен
same equal identical одинаковый / different differ distinct разный
connect attach join соединены / disconnect detach separate разъединены
positive positively положительный / negative negatively отрицательный
true correct / false incorrect wrong
yes да / no нет
left левый / right правый
hot warm heat горячий теплый нагревается / cold cool chill холодный охлаждается
fast quick quickly rapid rapidly accelerate быстро быстрее / slow slowly decelerate медленно медленнее
long lengthen длинный / short shorten короткий
strong strengthen сильный / weak weaken слабый
heavy тяжелый / lighter lightest легче
thick thicken / thin
wide widen dilate expand расширяется / narrow constrict shrink contract сужается сжимается
deep deeply / shallow
hard firm / soft
wet moist влажный / dry сухой
clean sterile чистый / dirty грязный
full fill / empty
first первый / last последний
early / late
newer newest / older oldest
maximum maximize maximise max / minimum minimize minimise min
best better good / worst worse bad
top upper upward верхний / bottom downward нижний
front forward anterior / rear backward posterior
inner internal внутренний / outer external внешний
nearer nearest closer closest ближе / far farther farthest furthest дальше
north northern север / south southern юг
east eastern восток / west western запад
clockwise / counterclockwise anticlockwise
horizontal horizontally / vertical vertically
parallel параллельно / series последовательно
direct directly прямо / inverse inversely indirect indirectly обратно
add insert добавить / remove subtract delete удалить
push / pull
gain win won / lose lost loss
absorb поглощает / release emit выделяет
attract притягиваются / repel отталкиваются
accept / reject
send sent transmit / receive
buy bought / sell sold
import / export
input / output
include / exclude
inhale / exhale
inflate / deflate
encrypt encode / decrypt decode
charge / discharge
engage / disengage
appear / disappear
agree / disagree
advantage / disadvantage
activate / deactivate
active / inactive passive
oxygenated / deoxygenated
ascend / descend
converge / diverge
precede / follow
succeed success / failure
melt thaw / freeze froze frozen
evaporate / condense
float / sink sank
acid acidic / alkaline alkali
concave / convex
conductor / insulator
static / dynamic
public / private
present / absent
alive / dead
safe safely безопасно / dangerous опасно
easy / difficult
cheap / expensive
bright brighten / dim dark
loud / quiet
odd / even
profit surplus / deficit
normal / abnormal
lifo / fifo
debit / credit
"""
# Axes whose opposites describe one event from its two sides: "A sends to B" is "B receives from A".
CONVERSE_AXES = "send buy gain import precede absorb input"
# Axes whose second side can replace a minus sign: "falls by 5" is "changes by -5".
SIGNED_AXES = "increase gain absorb profit positive"
# Phrasal verbs that are synonyms of a word in OPPOSITES, as patterns.
PHRASAL_VERBS = {
    "absorb": r"(?:tak(?:es?|en|ing)|took) in",
    "release": r"(?:giv(?:es?|en|ing)|gave) (?:off|out)",
}

# Prepositions that give their object a role, in the same format. The first axis is direction.
RELATIONS = """
to toward towards into onto к / from away из от
above over proximal над / below under beneath underneath distal под
before prior перед до / after после
inside внутри / outside снаружи вне
than чем /
per /
"""

NEGATORS = """
not no never none nothing neither nor cannot nobody nowhere without dont doesnt didnt isnt arent cant wont
не нет ни нельзя никогда без
"""
# These negate what follows them, and cancel a negator: "do not fail to".
IMPLICIT_NEGATORS = "avoid fail lack refrain unable forbid forbidden prohibit избегайте запрещено запрещается"
# These may paraphrase a negation: "stops the bleeding" and "so it does not bleed".
WEAK_NEGATORS = """
stop cease prevent block halt resist lose loss absence free zero little rarely hardly seldom eliminate
protect guard shield dangerous unsafe harmful risky wrong bad worse mistake illegal
останавливает прекращается предотвращает опасно вредно
"""

CONDITIONS = "if when whenever unless once provided если когда"
EXCEPTIONS = "without unless except без"  # each limits a preceding negation
CIRCUMSTANCES = "until till where пока где"
CONNECTIVES = """
but because so since then while whereas although though however therefore thus hence which otherwise except
но а потому поэтому затем чтобы который которая которые
"""
AUXILIARIES = """
is are was were be been being am do does did has have had will would shall should can could may might must
"""
PRONOUNS = "it they there you we he she"
PREPOSITIONS = "of in on at by for with between through across around along during within as в на с по для"
# Verbs and adverbs that say little without their object.
LIGHT_WORDS = """
put place apply go went use make made get got keep kept let need give take position contain locate become
occur still also always ever just really very actually simply must would could should may might shall will
"""
# Stems of relations that hold in both directions, for which an exchange of roles changes nothing.
SYMMETRIC_PATTERN = (
    "equal|equiv|same|connect|link|similar|adjac|next|near|parallel|proport|relat|correl|mix|combin|compar"
    "|multipl|time|plus|react|touch|meet|match|marri|border|resembl|bond|call|known|mean|correspond|opposit"
    "|attract|perpendicular|равн|равен"
)
