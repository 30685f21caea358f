"""The words that are read exactly, as patterns over lower-case text: directions, order, manner and
negation."""

import re

from p2p.reward_templates.body import HOW_MANY, SIDES
from p2p.reward_templates.goal import Options
from p2p.reward_templates.reader.figures import FLOOR, NUMBER, OWN, Meaning, ing, number

WORD: Options = {"word": True}
"""The meaning of a phrase that only a skill's descriptions can account for."""
UTMOST = r"as (?:(?:physically )?possible|(?:you|it|he|they) (?:possibly )?can)"
OTHERS = (
    "(?:wo)?man|person|people|boy|girl|friend|crowd|camera|viewer|robot|human|animal|thing|frame|machine"
    "|room|zone"
)
"""These ask for nothing, unless they are in the way."""
MAXIMISE = (
    r"maximi[sz](?:es?|ing)(?: the| its| your)?"
    r"(?: (?:jump|peak|apex|running|forward(?= (?:speed|vel|dist))))?"
)
NOT = (
    r"without|with no|no|never|not|don'?t|doesn'?t|do not|does not|avoid(?:s|ing)?|prevent(?:s|ing)?"
    r"|rather than"
)
QUALIFIER = "|".join([*SIDES, *HOW_MANY, "all", "other", "only", "just", "of", "the", "its", "your"])
QUALIFIERS = rf"(?:(?:{QUALIFIER})[ -])"
NOT_PARTS = (
    "spot|ground|floor|an?|to|and|in|up|way|each|every|arrival|it|this|that|table|cart|marker|target|goal"
    "|with|while|for|top|until|side"
)
# Any name will do here: the robot's description decides whether it has such a part.
PART = rf"({QUALIFIERS}*(?!(?:{QUALIFIER}|{NOT_PARTS})\b)\w+|{QUALIFIERS}+ones?)"
LIMB = r"(?:legs?|foot|feet|limbs?|arms?|hands?|knees?|elbows?|fists?|paws?)"
LEGS = r"(?:legs?|foot|feet|limbs?|pair|ones?|paws?)"
BODY = rf"(?:{LIMB}|head|hips?|chest|shoulders?|toes?|heels?)"
STAYS = r"(?: (?:stay|remain|held|kept)\w*)?(?: nearly| roughly)?"
ALONG = r"(?:on|over|across|through|up(?: and down)?) (?:the |an? |some )?"
HOW_HARD = rf"(?: of(?: up to)? {NUMBER} ?m/s)?"
WHOLE = (
    r"(?:it|them|(?:this|that|the)(?: whole| entire)?"
    r"(?: thing| sequence| routine| cycle| pair| combo| pattern| (?:round )?trip)?|all of that"
    r"|the same(?: thing)?)"
)


def part_of(match: re.Match[str]) -> str:
    return re.sub(r"\b(?:only|just|of|the|its|your) ", "", match[1])


def lifted(match: re.Match[str]) -> Options:
    return {"off_floor": (part_of(match),)}


DIRECTIONS: dict[str, Meaning] = {
    r"forwards?|ahead|onwards?|(?:positive |\+)x(?:[ -](?:axis|direction))?": {"direction": "forward"},
    r"backwards?|back|in reverse|(?:tail|rear)[ -]first|to the rear"
    r"|(?:negative |-)x(?:[ -](?:axis|direction))?": {"direction": "backward"},
    rf"(?:(?:to|towards?) {OWN})?left(?:wards?| side)?": {"direction": "left"},
    rf"(?:(?:to|towards?) {OWN})?right(?:wards?| side)?": {"direction": "right"},
    rf"(?:from|{ing('start', 'begin')}(?: out| off)?|initiali[sz]ed|placed|spawned) {OWN}"
    rf"(?:lying|flat|supine|face[ -]up)(?: flat| down| face[ -]up)?(?: on {OWN}back)?(?: on {FLOOR})?": {
        "from_floor": True
    },
    r"(?:is|are|'s|'re)(?: now| currently)? (?:(?:lying|flat)(?: flat| down)? )?"
    r"(?:on (?:its|his|your) back|face[ -]up|supine)(?: now)?": {"from_floor": True},
    r"sideways|lateral(?:ly)?|to (?:one|the) side": {"lateral": True},
    r"(?:counter|anti)[ -]?clockwise": {"rotary": "left"},
    "clockwise": {"rotary": "right"},
    rf"{ing('face', 'point')} (?:forwards?|(?:straight )?ahead|the same (?:way|direction))": {
        "no_turning": True
    },
    rf"on(?:to)? {OWN}back(?! (?:left|right|two|{LEGS}))|supine|(?:face|belly)[ -]up": {"lying_on": "back"},
    rf"on(?:to)? {OWN}(?:front|stomach|belly)(?! (?:left|right|two|{LEGS}))|prone|face[ -]down": {
        "lying_on": "front"
    },
    rf"(left|right) {LIMB}": lambda match: {"side": match[1], "word": True},
}

MANNER: dict[str, Meaning] = {
    rf"{ALONG}(?:rough|uneven|bumpy|rocky) (?:terrain|ground|floor|surface)": {"terrain": "rough"},
    rf"{ALONG}(?:slopes?|hills?|ramps?|inclines?)|uphill": {"terrain": "slope"},
    rf"{ALONG}(?:flight of )?(?:stairs|staircase)|upstairs": {"terrain": "stairs"},
    rf"(?:under|despite|against|with|amid) (?:random |external )?(?:pushes|shoves|kicks){HOW_HARD}"
    rf"|(?:(?:while|when|if|despite) )?(?:being |getting |it is )?(?:pushed|shoved|kicked)(?: around| about)?"
    rf"(?= *(?:[,.;!]|$))": lambda match: {"pushed": number(match) if match[1] else True},
    r"slow(?:ly)?|leisurely|lazy|lazily|unhurried(?:ly)?|tak\w+ (?:your|its|his) time|slow[ -]motion"
    r"|(?:low|gentle|easy) (?:speed|pace)": {"pace": "slow"},
    r"moderate(?:ly)?(?: fast)?|medium|(?:average|middling|modest) (?:speed|pace)": {"pace": "moderate"},
    r"fast|quick(?:ly)?|rapid(?:ly)?|brisk(?:ly)?|swift(?:ly)?|high[ -]speed": {"pace": "fast"},
    rf"as (?:fast|quickly|rapidly) {UTMOST}|(?:top|full|max(?:imum|imal)?|{MAXIMISE}) (?:speed|velocity)"
    r"|flat out": {"pace": "flat out"},
    rf"high(?: off {FLOOR})?|as high {UTMOST}|as far off {FLOOR} {UTMOST}|(?:go )?for height|highest|big"
    rf"|huge|(?:max(?:imum|imal)?|{MAXIMISE}) height": {"high": True},
    rf"as far(?= \w+ {UTMOST})|as far {UTMOST}|longest|(?:max(?:imum|imal)?|{MAXIMISE}) distance"
    rf"|as much (?:forward )?distance {UTMOST}": {"far": True},
    r"(?:straight )?up(?:wards?)?": {"up": True},
    r"(?:during|in) (?:the )?flight(?: phase)?|(?:in(?:to)? )?mid[ -]?air|in(?:to)? the air"
    r"|(?:while )?airborne|in flight"
    r"|before (?:you |it )?(?:land(?:s|ing)?|(?:touch|com)\w* down)": {"aloft": True},
    r"in[ -]place|(?:on|in) (?:the|one) (?:same )?(?:spot|place)"
    r"|where (?:you are|it is|you stand|it stands)": {"in_place": True},
    r"(?:the cart )?still|motionless|stillness|stationary|stay put|(?:stay|stop|(?:hold|keep) it) there"
    r"|minimal (?:motion|movement)": {"still": True},
    r"soft(?:ly)?|gentl[ey]|lightly|quietly": {"softly": True},
    r"smooth(?:ly)?|fluidly|(?<!the )(?<! a )fluid|jerk[ -]free": {"smoothly": True},
    r"(?:minimal|little|low) (?:energy|effort|torque)|energy[ -]efficient(?:ly)?|efficiently": {
        "thrifty": True
    },
    r"upright|tall|erect|vertical"
    rf"|(?:torso|body|back|trunk|posture|chest){STAYS}(?: is| still| about)? "
    r"(?:upright|level|straight|vertical)"
    r"|(?:level|vertical) (?:torso|body|posture)"
    r"|(?:stay|remain)\w*(?: nearly| roughly)? (?:level|vertical)": {"upright": True},
    rf"balanced|(?:{ing('keep', 'maintain', 'hold')}|good) {OWN}balance|right[ -](?:side|way) up"
    rf"|{ing('stay', 'remain')} (?:on {OWN}feet|standing)": {"no_falls": True},
    r"stead(?:y|ily)|constant(?:ly)?|stabl[ey]|stability|even(?:ly)?|controlled|under control"
    r"|(?:consistent|regular|even|equal|uniform|steady) (?:stride|step)s?(?: lengths?)?": {"steadily": True},
    r"continu(?:ous|al)ly|non[ -]?stop|indefinitely|forever|keep (?:going|it up)": {"endless": True},
    r"repeatedly|over and over(?: again)?|again and again|multiple": {"endless": True, "plural": True},
    r"(?:for|throughout|over|during) (?:the )?(?:(?:whole|entire|full|rest of the|duration of the) )*"
    r"(?:episode|time)"
    rf"|(?:for )?as long (?:{UTMOST}|as the episode lasts)"
    r"|until (?:the )?(?:episode ends|end(?: of the episode)?|time runs out)": {"flag": "throughout"},
    r"straight|(?:in )?(?:a |one )?straight[ -](?:line|course|path)": {"straight": True},
    rf"(?:over|onto|under|around|past|behind|beside|towards?|carry\w*) {OWN}(?:another |other )?"
    rf"(?:{OTHERS})s?": {"unsupported": True},
    r"(\w+er) and \1": {"unsupported": True},
    r"only ever|used to|(?:so far|until now|at the moment|right now|previously)(?= it| the)"
    r"|this time(?= have| make| i)": {"unsupported": True},
    rf"(?:only|nothing but|just) {OWN}(?:feet|foot) (?:may )?(?:make |makes |in )?"
    rf"(?:{ing('touch', 'contact')}|on)(?: with)? {FLOOR}": {"off_floor": ("non_feet",)},
    rf"{ing('maintain', 'keep', 'hold')} {OWN}(?:same |original |initial )?heading"
    rf"|heading{STAYS} (?:unchanged|constant|fixed|the same)": {"no_turning": True},
    rf"(?:(?:stay|remain)\w* |planted |firmly )*on {FLOOR}": {"grounded": True},
    rf"{PART}{STAYS}(?: (?:lifted|raised|elevated|up))* "
    rf"(?:(?:off|clear of) {FLOOR}|in the air)": lambda match: (
        lifted(match) if re.search(rf"{BODY}|{LEGS}|torso|body|belly|pelvis|_|thigh|shin", match[1]) else {}
    ),
    rf"{ing('lift', 'raise')} ({QUALIFIERS}+{LEGS})(?: up)?(?: off {FLOOR}| in(?:to)? the air)?": lifted,
    rf"({QUALIFIERS}+{LEGS}) (?:lifted|raised|elevated)": lifted,
    rf"((?:both|all|all four|its|your|the) (?:feet|legs)|feet){STAYS}(?: (?:planted|firmly|flat))*"
    rf"(?: (?:on|in contact with) {FLOOR}| planted)": lambda match: {"limbs": "feet"},
    r"(?:only |just )?((?:one|two|three|(?<=a )single) (?:legs?|foot|feet))(?: only)?"
    r"(?= *(?:[,.;!]|$))": lambda match: {"limbs": match[1]},
    rf"only ({QUALIFIERS}+{LEGS}) (?:{ing('touch')}|on) {FLOOR}": lambda match: {"limbs": part_of(match)},
    r"on a single (?:leg|foot)": {"limbs": "one leg"},
    rf"on {PART}(?: only| alone)?": lambda match: {"limbs": part_of(match)},
}

# Words that would otherwise be taken for a direction, a count or a manner.
DESCRIPTIVE = [
    r"(?:(?:both|all|each|two|four|one|either|sets of|pairs? of|of|the|its|your|front|back|rear|hind"
    rf"|other) )+{BODY}",
    rf"(?:{OWN}(?!head f)){BODY}{STAYS} (?:high|straight|up|forwards?|backwards?|back|still|upright|level)"
    rf"|(?:high|straight) {BODY}",
    r"(?:its|your|the|his|her|upper|lower) back(?! (?:left|right))",
    rf"(?:left (?:and|or) right|right (?:and|or) left)(?: {LIMB})?|back and forth|side[ -]to[ -]side",
    r"upper body|full height|(?:head|shoulder|hip|chest) (?:height|level)|end[ -]effector"
    r"|(?:the (?:next|second|first|last|front|back|other)|each) one|the (?:remaining|other) (?:two|three)"
    r"|one (?:straight )?line"
    r"|(?:the |its |your )two (?=pairs|joints|poles|sides)\w+",
    r"comes? back up(?= *[,.]| again|$)|back (?:up|down|to|on|onto|into|together|in|again)"
    r"|one in front of (?:the )?(?:an)?other",
    r"(?:each|every)(?: other| second)? (?:step|stride)|one[ -]legged|straight line from|head over heels"
    r"|upside[ -]down",
    rf"(?:off|from) {FLOOR}|(?:takes?|taking|lifts?|push\w*)[ -]off"
    r"|(?:vertical|yaw|pitch|roll|forward|long|lateral) axis",
]

ORDER: dict[str, Meaning] = {
    r"then|after(?: that|wards?| which)|next(?! to)|finally|lastly|subsequently|followed by"
    r"|follows? (?:(?:it|that|this) )?(?:up )?with"
    r"|->|→|before(?= \w+ing)|from there|(?:up)?on arrival|once there"
    r"|after(?: you| it)? (?:arriv|stopp|stop)\w*|speed up to(?= a)"
    r"|(?:finish|end|conclud)\w* (?:off |up )?(?:by|with)|(?:break|transition|switch|change)\w* (?:in)?to"
    r"|when you have gone far enough"
    r"|(?:once|when|after) (?:that|this|those|these|they)(?:'s|'re| is| are) "
    r"(?:done|finished|complete|over)"
    r"|(?:once|when) (?:you|it)(?:'re|'s| are| is| gets?| arrives?)"
    r"(?: there| stable| up| done| steady| standing| upright| down| on \w+ feet)*(?=,)": {"join": "then"},
    r"after|once(?= (?:you|it|the|landed)\b)|upon|on(?= landing)": {"join": "after"},
    r"while|whilst|as(?= (?:you|it) \w)|with|so that|so(?= the| it| you)|by(?= \w+ing\b)|when": {
        "join": "while"
    },
    r"until|till": {"join": "until"},
    r"and|but|&": {"join": "and"},
    r"n?or": {"join": "or"},
    r"[,()]": {"join": "comma"},
    r"[;.!?](?!\d)|:|(?<= )-+(?= \D)|that is,|i\.e\.": {"join": "stop"},
    NOT: {"not": True},
    rf"{ing('repeat')}(?: {WHOLE})?"
    rf"|(?:do|go through|loop|complete|run) (?:{WHOLE}|the following)"
    r"(?= (?:\w+ )?(?:more )?(?:times?|twice|again))": {"flag": "repeat"},
    rf"{NUMBER} more times?": lambda match: {"count": number(match) + 1, "flag": "repeat"},
    rf"(?:{NUMBER}[ -]|multi-?)(?:phases?|stages?|parts?|skills)|shuttle(?: runs?)?"
    r"|(?:out|there)[ -]and[ -]back(?! in)(?: trip)?|round[ -]trip"
    r"|interval training|intervals|combo|combination|circuit(?= training|:)": {"flag": "several"},
    r"immediately|instantly|right away|straight away": {"flag": "no pause"},
    r"keeps?(?: on)?(?= \w+ing\b)": {"flag": "keep"},
    r"in a row|in succession|consecutive(?:ly)?|back[ -]to[ -]back|at once|at the same time"
    rf"|(?:around|close to|near)(?= {NUMBER}\b(?! (?:full |complete )?circle))|[~\"'`-]"
    r"|(?:target|goal|desired)(?= speed| velocity| pace| height)"
    r"|(?:your|the|my|our) (?:goal|objective)(?: is(?! at| \(| \d)|(?= to |:))"
    rf"|(?:goal|objective)(?=:)|{UTMOST}|(?:the )?x[ -]axis|as if|(?:set|pair)(?= of)|nearly|clearly"
    r"|(?:\w+[ -])?legged(?= \w*(?:robot|ant|animal))|looks?(?= smooth| natural| relaxed| clean)"
    r"|a (?:little|short) (?:while|way|workout)|for a (?:bit|while)|a little(?= \w+er\b)"
    r"|cent(?:er|re) of (?:mass|gravity)|right(?= where| there| here| back| over\b| on (?:it|the target))"
    r"|(?:you|it) left|(?:head|nose) first|(?:this|that) one(?:'s)?|the pair(?= \w+ times)"
    r"|before the next(?: one)?|as you go|one[ -]legged(?= planar| robot| hopper)"
    r"|(?:end|start)s? (?:up|out|off)": {},
}

# What a clause may forbid of any skill, as the words that it may use.
FORBIDDEN: dict[str, Options] = {
    "fall tip over down onto floor": {"no_falls": True},
    "lose balance footing": {"no_falls": True},
    "flip tumble roll over onto back upside down": {"no_flips": True},
    "turn rotate around change heading": {"no_turning": True},
    "jump leave floor leg": {"grounded": True},
    "move drag leg": {"in_place": True},
    "drift veer away off around forward backward sideways left right side course line spot": {
        "no_drift": True
    },
    "move anywhere away around cart spot": {"in_place": True},
    "stop": {"endless": True},
    "jerk jerky twitchy jittery shaky abrupt sudden correction": {"smoothly": True},
    "slam stomp thud crash hard floor": {"softly": True},
    "lean over": {"upright": True},
    "wobble side": {"no_wobble": True},
}
TOUCHING = rf"(?:{ing('let')} )?{PART} {ing('touch', 'hit', 'scrape')} {FLOOR}"

# Why text that starts like this is not understood.
CAUSES = {
    r"[-\u2212] ?\.?\d|minus\b": "It reads no negative speeds or distances. Give the direction in words.",
    r"[\d,./\u2044]*\d": 'Write one number, as "2" or "2.5", with a unit that it knows.',
    r"(?:before|if|unless)\b": 'Name the actions in order, joined by "then".',
    r"\w*[^\W\x00-\x7f]": "It reads English only.",
}
