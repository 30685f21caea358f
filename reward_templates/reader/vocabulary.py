"""The words that are read exactly, as patterns over lower-case text: directions, order, manner and negation."""

import re
from collections.abc import Callable

from p2p.reward_templates.body import HOW_MANY, SIDES
from p2p.reward_templates.goal import Options
from p2p.reward_templates.reader.figures import FLOOR, NUMBER, OWN, Meaning, ing, number

WORD: Options = {"word": True}
"""The meaning of a phrase that only a skill's descriptions can account for."""
UTMOST = r"as (?:(?:physically )?possible|(?:you|it|he|they) (?:possibly )?can)"
OTHERS = "(?:wo)?man|person|people|boy|girl|friend|crowd|camera|viewer|robot|human|animal|thing|frame|machine|room|zone"
"""These ask for nothing, unless they are in the way."""
MAXIMISE = r"maximi[sz](?:es?|ing)(?: the| its| your)?(?: (?:jump|peak|apex|running|forward(?= (?:speed|vel|dist))))?"
NOT = r"without|with no|no|never|not|don'?t|doesn'?t|do not|does not|avoid(?:s|ing)?|prevent(?:s|ing)?|rather than"
QUALIFIER = "|".join([*SIDES, *HOW_MANY, "all", "other", "only", "just", "of", "the", "its", "your"])
QUALIFIERS = rf"(?:(?:{QUALIFIER})[ -])"
NOT_PARTS = "spot|ground|floor|an?|to|and|in|up|way|each|every|arrival|it|this|that|table|cart|marker|target|goal|with|while|for|top|until|side"
# Any name will do here: the robot's description decides whether it has such a part.
PART = rf"({QUALIFIERS}*(?!(?:{QUALIFIER}|{NOT_PARTS})\b)\w+|{QUALIFIERS}+ones?)"
LIMB = r"(?:legs?|foot|feet|limbs?|arms?|hands?|knees?|elbows?|fists?|paws?)"
LEGS = r"(?:legs?|foot|feet|limbs?|pair|ones?|paws?)"
BODY = rf"(?:{LIMB}|head|hips?|chest|shoulders?|toes?|heels?)"
STAYS = r"(?: (?:stay|remain|held|kept)\w*)?(?: nearly| roughly)?"
WHOLE = r"(?:it|them|(?:this|that|the)(?: whole| entire)?(?: thing| sequence| routine| cycle| pair)?)"


def part_of(match: re.Match[str]) -> str:
    return re.sub(r"\b(?:only|just|of|the|its|your) ", "", match[1])


def lifted(match: re.Match[str]) -> Options:
    return {"off_floor": (part_of(match),)}


DIRECTIONS: dict[str, Meaning] = {
    r"forwards?|ahead|onwards?|(?:positive |\+)x(?:[ -](?:axis|direction))?": {"direction": "forward"},
    r"backwards?|back|in reverse|(?:tail|rear)[ -]first|to the rear|(?:negative |-)x(?:[ -](?:axis|direction))?": {
        "direction": "backward"
    },
    rf"(?:(?:to|towards?) {OWN})?left(?:wards?| side)?": {"direction": "left"},
    rf"(?:(?:to|towards?) {OWN})?right(?:wards?| side)?": {"direction": "right"},
    rf"(?:from|{ing('start', 'begin')}(?: out| off)?|initiali[sz]ed|placed|spawned) {OWN}(?:lying|flat|supine|face[ -]up)(?: flat| down| face[ -]up)?(?: on {OWN}back)?(?: on {FLOOR})?": {
        "from_floor": True
    },
    r"(?:is|are|'s|'re)(?: now| currently)? (?:(?:lying|flat)(?: flat| down)? )?(?:on (?:its|his|your) back|face[ -]up|supine)(?: now)?": {
        "from_floor": True
    },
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
    r"slow(?:ly)?|leisurely|lazy|lazily|unhurried(?:ly)?|tak\w+ (?:your|its|his) time|slow[ -]motion|(?:low|gentle|easy) (?:speed|pace)": {
        "pace": "slow"
    },
    r"moderate(?:ly)?(?: fast)?|medium|(?:average|middling|modest) (?:speed|pace)": {"pace": "moderate"},
    r"fast|quick(?:ly)?|rapid(?:ly)?|brisk(?:ly)?|swift(?:ly)?|high[ -]speed": {"pace": "fast"},
    rf"as (?:fast|quickly|rapidly) {UTMOST}|(?:top|full|max(?:imum|imal)?|{MAXIMISE}) (?:speed|velocity)|flat out": {
        "pace": "flat out"
    },
    rf"high(?: off {FLOOR})?|as high {UTMOST}|as far off {FLOOR} {UTMOST}|(?:go )?for height|highest|big|huge|(?:max(?:imum|imal)?|{MAXIMISE}) height": {
        "high": True
    },
    rf"as far(?= \w+ {UTMOST})|as far {UTMOST}|longest|(?:max(?:imum|imal)?|{MAXIMISE}) distance|as much (?:forward )?distance {UTMOST}": {
        "far": True
    },
    r"(?:straight )?up(?:wards?)?": {"up": True},
    r"(?:during|in) (?:the )?flight(?: phase)?|(?:in(?:to)? )?mid[ -]?air|in(?:to)? the air|(?:while )?airborne|in flight"
    r"|before (?:you |it )?(?:land(?:s|ing)?|(?:touch|com)\w* down)": {"aloft": True},
    r"in[ -]place|(?:on|in) (?:the|one) (?:same )?(?:spot|place)|where (?:you are|it is|you stand|it stands)": {
        "in_place": True
    },
    r"(?:the cart )?still|motionless|stillness|stationary|stay put|(?:stay|stop|(?:hold|keep) it) there"
    r"|minimal (?:motion|movement)": {"still": True},
    r"soft(?:ly)?|gentl[ey]|lightly|quietly": {"softly": True},
    r"smooth(?:ly)?|fluidly|(?<!the )(?<! a )fluid|jerk[ -]free": {"smoothly": True},
    r"(?:minimal|little|low) (?:energy|effort|torque)|energy[ -]efficient(?:ly)?|efficiently": {
        "thrifty": True
    },
    rf"upright|tall|erect|vertical|(?:torso|body|back|trunk|posture|chest){STAYS}(?: is| still| about)? (?:upright|level|straight|vertical)"
    r"|(?:level|vertical) (?:torso|body|posture)|(?:stay|remain)\w*(?: nearly| roughly)? (?:level|vertical)": {
        "upright": True
    },
    rf"balanced|(?:{ing('keep', 'maintain', 'hold')}|good) {OWN}balance|right[ -](?:side|way) up"
    rf"|{ing('stay', 'remain')} (?:on {OWN}feet|standing)": {"no_falls": True},
    r"stead(?:y|ily)|constant(?:ly)?|stabl[ey]|stability|even(?:ly)?|controlled|under control"
    r"|(?:consistent|regular|even|equal|uniform|steady) (?:stride|step)s?(?: lengths?)?": {"steadily": True},
    r"continu(?:ous|al)ly|non[ -]?stop|indefinitely|forever|keep (?:going|it up)": {"endless": True},
    r"repeatedly|over and over(?: again)?|again and again|multiple": {"endless": True, "plural": True},
    r"(?:for|throughout|over|during) (?:the )?(?:(?:whole|entire|full|rest of the|duration of the) )*(?:episode|time)"
    rf"|(?:for )?as long (?:{UTMOST}|as the episode lasts)|until (?:the )?(?:episode ends|end(?: of the episode)?|time runs out)": {
        "flag": "throughout"
    },
    r"straight|(?:in )?(?:a |one )?straight[ -](?:line|course|path)": {"straight": True},
    rf"(?:over|onto|under|around|past|behind|beside|towards?|carry\w*) {OWN}(?:another |other )?(?:{OTHERS})s?": {
        "obstacle": True
    },
    rf"(?:only|nothing but|just) {OWN}(?:feet|foot) (?:may )?(?:make |makes |in )?(?:{ing('touch', 'contact')}|on)(?: with)? {FLOOR}": {
        "off_floor": ("non_feet",)
    },
    rf"{ing('maintain', 'keep', 'hold')} {OWN}(?:same |original |initial )?heading|heading{STAYS} (?:unchanged|constant|fixed|the same)": {
        "no_turning": True
    },
    rf"(?:(?:stay|remain)\w* |planted |firmly )*on {FLOOR}": {"grounded": True},
    rf"{PART}{STAYS}(?: (?:lifted|raised|elevated|up))* (?:(?:off|clear of) {FLOOR}|in the air)": lambda match: (
        lifted(match) if re.search(rf"{BODY}|{LEGS}|torso|body|belly|pelvis|_|thigh|shin", match[1]) else {}
    ),
    rf"{ing('lift', 'raise')} ({QUALIFIERS}+{LEGS})(?: up)?(?: off {FLOOR}| in(?:to)? the air)?": lifted,
    rf"({QUALIFIERS}+{LEGS}) (?:lifted|raised|elevated)": lifted,
    rf"((?:both|all|all four|its|your|the) (?:feet|legs)|feet){STAYS}(?: (?:planted|firmly|flat))*"
    rf"(?: (?:on|in contact with) {FLOOR}| planted)": lambda match: {"limbs": "feet"},
    r"(?:only |just )?((?:one|two|three|(?<=a )single) (?:legs?|foot|feet))(?: only)?(?= *(?:[,.;!]|$))": lambda match: {
        "limbs": match[1]
    },
    rf"only ({QUALIFIERS}+{LEGS}) (?:{ing('touch')}|on) {FLOOR}": lambda match: {"limbs": part_of(match)},
    r"on a single (?:leg|foot)": {"limbs": "one leg"},
    rf"on {PART}(?: only| alone)?": lambda match: {"limbs": part_of(match)},
}

# Words that would otherwise be taken for a direction, a count or a manner.
DESCRIPTIVE = [
    rf"(?:(?:both|all|each|two|four|one|either|sets of|pairs? of|of|the|its|your|front|back|rear|hind|other) )+{BODY}",
    rf"(?:{OWN}(?!head f)){BODY}{STAYS} (?:high|straight|up|forwards?|backwards?|back|still|upright|level)|(?:high|straight) {BODY}",
    r"(?:its|your|the|his|her|upper|lower) back(?! (?:left|right))",
    rf"(?:left (?:and|or) right|right (?:and|or) left)(?: {LIMB})?|back and forth|side[ -]to[ -]side",
    r"upper body|full height|(?:head|shoulder|hip|chest) (?:height|level)|end[ -]effector|(?:the (?:next|second|first|last|front|back|other)|each) one|the (?:remaining|other) (?:two|three)|one (?:straight )?line"
    r"|(?:the |its |your )two (?=pairs|joints|poles|sides)\w+",
    r"comes? back up(?= *[,.]| again|$)|back (?:up|down|to|on|onto|into|together|in|again)|one in front of (?:the )?(?:an)?other",
    r"(?:each|every)(?: other| second)? (?:step|stride)|one[ -]legged|straight line from|head over heels|upside[ -]down",
    rf"(?:off|from) {FLOOR}|(?:takes?|taking|lifts?|push\w*)[ -]off|(?:vertical|yaw|pitch|roll|forward|long|lateral) axis",
]

ORDER: dict[str, Meaning] = {
    r"then|after(?: that|wards?| which)|next(?! to)|finally|lastly|followed by|follows? (?:(?:it|that|this) )?(?:up )?with"
    r"|->|→|before(?= \w+ing)|from there|(?:up)?on arrival|once there|after(?: you| it)? (?:arriv|stopp|stop)\w*|speed up to(?= a)|(?:finish|end|conclud)\w* (?:off |up )?(?:by|with)|(?:break|transition|switch|change)\w* (?:in)?to"
    r"|when you have gone far enough|(?:once|when|after) (?:that|this|those|these|they)(?:'s|'re| is| are) (?:done|finished|complete|over)"
    r"|(?:once|when) (?:you|it)(?:'re|'s| are| is| gets?| arrives?)(?: there| stable| up| done| steady| standing| upright| down| on \w+ feet)*(?=,)": {
        "join": "then"
    },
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
    rf"{ing('repeat')}(?: {WHOLE})?|(?:do|go through) (?:{WHOLE}|the following)(?= (?:\w+ )?(?:times|twice|again))": {
        "flag": "repeat"
    },
    rf"{NUMBER} more times?": lambda match: {"count": number(match) + 1, "flag": "repeat"},
    rf"(?:{NUMBER}[ -]|multi-?)(?:phases?|stages?|parts?|skills)|shuttle(?: runs?)?|(?:out|there)[ -]and[ -]back(?! in)(?: trip)?|round[ -]trip"
    r"|interval training|intervals|combo|combination|circuit(?= training|:)": {"flag": "several"},
    r"immediately|instantly|right away|straight away": {"flag": "no pause"},
    r"keeps?(?: on)?(?= \w+ing\b)": {"flag": "keep"},
    rf"in a row|in succession|consecutive(?:ly)?|back[ -]to[ -]back|at once|at the same time|(?:around|close to|near)(?= {NUMBER}\b(?! (?:full |complete )?circle))|[~\"'`-]"
    r"|(?:target|goal|desired)(?= speed| velocity| pace| height)|(?:your|the|my|our) (?:goal|objective)(?: is(?! at| \(| \d)|(?= to |:))"
    rf"|(?:goal|objective)(?=:)|{UTMOST}|(?:the )?x[ -]axis|as if|(?:set|pair)(?= of)|nearly|clearly|(?:\w+[ -])?legged(?= \w*(?:robot|ant|animal))|looks?(?= smooth| natural| relaxed| clean)|a (?:little|short) (?:while|way|workout)|for a (?:bit|while)|a little(?= \w+er\b)|cent(?:er|re) of (?:mass|gravity)|right(?= where| there| here| back| over\b| on (?:it|the target))|(?:you|it) left|(?:head|nose) first|(?:this|that) one(?:'s)?|the pair(?= \w+ times)|before the next(?: one)?|as you go|one[ -]legged(?= planar| robot| hopper)|(?:end|start)s? (?:up|out|off)": {},
}

MODAL = r"(?<!no )(?<!n't )(?<!not )\b(?:should|must|shall|will|needs? to|ha(?:s|ve) to|ought to|(?<!goal )(?<!objective )(?:is|are) to)"
# These straddle other words, so they are reworded before the phrases are read.
REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    rf"{MODAL}n'?t(?: be)? |\b(?:cannot|can't|won't) ": "not ",
    rf"{MODAL}(?: be)? ": "",
    r"\bnot to\b": "not",
    r"\b(?:just|so|please) (?=don'?t |do not |never |no )|\bcurrently\b|\bgo ahead and |\bhoping": "",
    r"\bif (?:you can|it can|possible|you (?:please|would|like))(?= *[,.;!?]|$)|\bsee if\b|\b(?:time to |let's )warm up|\bwarm-up": "",
    r"\bur\b": "your",
    r"\bboxing(?= drill| combo| workout|[.:!])|\bchains? (?=\w+ (?:skill|move))": "",
    r"\b(?:the )?(?:tip|end) of the arm\b": "fingertip",
    r"\bfrom (?:standing|a stand(?:still)?|rest),|(?:^|(?<=[.!] ))(?:each|every) time,?|\b(?:each|one) (?:round|cycle) is\b": "",
    r"\brun through\b": "go through",
    r"\bgo easy on the landing": "land softly",
    r"\b(\w+ly) ((?:down )?on(?:to)? (?:both|your|its) knees)": r"\2 \1",
    r"\b(?:alternates|switches) between(?= \w+ (?:phases|stages))|\bsingle-support|\bhave the arm\b": "",
    r"\bspawn (?=point|position|location)": "starting ",
    r"\b(?:tips?|go(?:es)?|gets?) up on(?:to)?(?= (?:the|its|your) (?:front|back|rear|hind))": "stand on",
    r"\bcomes? up standing": "come up on its feet",
    r"\bmakes? (?:its|your|his) way (?=home|back)": "come ",
    r"\bhow (fast|high|far) can (?:it|you|this thing|the \w+) (\w+)\?": r"\2 as \1 as possible.",
    r"\b(?:i )?don'?t (?:mind|care) (?:which|what|how) [^.;,]*|\bto warm up\b|\bputting together\b|\btwo-link\b": "",
    r"\ba met(?:er|re) and a half\b": "1.5 m",
    r"\bthe whole way(?= a?round)": "all the way",
    r"\bstand\w* like a flamingo": "stand on one leg",
    r"\bfwd\b": "forward",
    r"\bbwd\b": "backward",
    "@": " at ",
    r"(?<=arm)'s|(?<=cart)'s|\bthe place(?= where)|\bwork on\b|\b(?:phase|step|stage) 1(?: is|:)|\bquick (?=sanity|check)": "",
    r"\b(?:phase|step|stage) [2-9](?: is|:)|\bafter this\b|\band after(?= (?!\w+ing|the|an? )[a-z])": "then",
    r"\bgo clockwise\b": "clockwise",
    r"\b(?:face-plant|wipe? ?(?=ing out| out))(?:ing|s)?(?: out)?": "fall",
    r"\bnothing (?:too )?fast\b": "slowly",
    r"(\b(?:s|secs?|seconds)\b\D*?\bfor) (?:another )?(\w+)(?: more)?(?= *[.,;!]|$)": lambda match: (
        f"{match[1]} {match[2]} s" if re.fullmatch(NUMBER, match[2]) else match[0]
    ),
    rf"(\b(?:m|met\w+)\b.*? )(?:another {NUMBER}|{NUMBER} more)(?= *[.,;!]|$)": r"\1\2\3 m",
    rf"(?:^|(?<=[.!:] )){NUMBER} (?:rounds|sets|cycles) of ([^.]*)": r"\2. repeat \1 times",
    rf"\b(?:run|do|complete) {NUMBER} (?:rounds|sets|cycles)(?! of)": r"repeat \1 times",
    r"\b(?:no need|(?:do|does)(?:n't| not) (?:need|have)) to rush|\bno (?:rush|hurry)\b|\bon foot\b": "",
    r"\b(?:heading|velocity|speed|yaw|position|gait)[ -](?:control|tracking|command)|\bgoal[ -]reaching(?= task| problem)": "",
    r"\b(?:an?|the|this|that|my) (?:little|short|small|quick|tiny|quiet) (?=(?:\w+ )?(?:robot|thing|guy|ant|hopper|routine|demo|task|test|target|circuit|combo|sequence|workout|drill))": "",
    r"\b(?:the|an?) (?:goal|target|waypoint)(?: position)? (?:lies|is|sits)(?: located| placed| set)? (?=\w[\w.]* ?(?:m|met\w+)\b(?! ?/| per| a ))": "",
    r"\b(?:target|goal|desired)(?= behaviou?r| skill| motion| gait| task| move\b| pose| posture)": "",
    r"\b(\w+ly) ((?:on)?to(?:wards?)? the \w+)": r"\2 \1",
    r"\bfree (?:of|from)\b": "without",
    r"\bfor (\w+) (?:rounds|cycles|sets)\b": r", repeat \1 times",
    r"\b(\w+) (?:rounds|cycles|sets) of (?:that|this)\b": r"repeat \1 times",
    r"(?:^|(?<=[.!] ))((?:repeat|do (?:this|the following))[^:.]*(?:times|twice|\dx)): ([^.]*)": r"\2. \1",
    r"\bround of (?=applause)|\bquiet (?=stand|stance)": "",
    r"\b(?:an?|some|extra) (?:weight|load)\b": "a payload",
    r"(?<=\w )(?:each|every) time(?= (?:an?|the|you|it) )": "whenever",
    r"\b(stop|halt|rest|standstill) (?:at (?:the )?)?(?=[\w.]+[ -]?(?:m|meters?|metres?)\b(?! ?/| per| a ))": r"\1 after ",
    r"\b(?:pull up|quit)(?= after| once| when)": "stop",
    r"\bstick\w* the landing": "land",
    r"\bstill (?:be )?(?=on |upright|standing|vertical|balanced)|\bquick (?=workout|test|demo|one)|\bgimme\b|\bknock out\b": "",
    r"\bgo (?=touch|reach|push|do\b|for (?:as|max))": "",
    r"\b(?:stand\w* |balanc\w+ )?on the (?:other|remaining) (two|three)(?! legs| feet)": r"stand on \1 legs",
    r"\b(?:advanc|progress)\w+ by (\w+ing)": r"\1 forward",
    r"\b(?:mov|go|com)\w+ (?=from \w+ (?:in)?to )": "",
    r"\band lands? facing the (?:opposite|other) (?:way|direction)": "with a half twist",
    r"\b((?:without|don'?t|do not) \w+) (for [\w.]+ (?:s|sec\w*))\b": r"\2 \1",
    r"\balternate between ([^.;]+?) and ": r"\1, then ",
    r"(?<=s),? one after (?:the )?(?:an)?other(?= *[.!]|$)": "",
    r"\b(?:one after (?:the )?(?:an)?other|in turn|tak(?:es?|ing) turns)\b": "alternately",
    r"\bnothing (?:fancy|special)\b|\bin other words\b": "",
    r"\b(?:(?:prevent|stop)\w*) (the (?:pole|pendulum|rod)s?) from \w+ing(?: over)?": r"balance \1",
    # What fails is forbidden, what succeeds is asked for, and what is allowed asks for nothing.
    r"(^|[.;] )([\w ]+?) (?:counts as|is|means|would be)(?: considered)?(?: an?)? (?:fail\w*|not allowed|forbidden)": r"\1not \2",
    r"\b(?:episode|attempt|task|trial|it) (?:fails|is a failure|ends|is over) (?:if|when) ": "not ",
    r"\b(?:succe\w+|done|complete) (?:if|when|once|means|requires|is when)\b": "",
    r"\b(?:(?:you|it) (?:may|are free to|is free to)|feel free to) (?!not|only|never)[^.;,\d]*|"
    r"(?:^|(?<=[.;,!] ))[^.;,\d]+ (?:is|are) (?:fine|okay|ok|allowed|acceptable|permitted)\b(?= *[.;,]|$)": "",
    r"\bneither (.{3,30}?) nor (.{3,30}?) (?:may )?(touch\w* the \w+)": r"not \1 \3, not \2 \3",
    r"\b(?:step|move|go|press|push|rise|drop|sink|lower|ease|explode)\w* (?:up |down |forward |upward )?into\b": "",
    r"\binstead of(?= \w+ing\b)": "rather than",
    r"\b(?:to|by|through) a right angle\b": "90 degrees",
    r"\bstanding (?=(?:(?:broad|long|back|front|vertical) ?)?(?:jump|leap|flip|tuck))": "",
    r"\bfront[ -]to[ -]back(?= axis)|\blongitudinal(?= axis)": "roll",
    r"\b(nose|head)-first\b": r"\1 first",
    r"\btake a (?:tumble|spill)\b|(?<=n't )go down\b": "fall",
    r"\b(?:with|on|at) (?:each|every) (?:step|stride|hop)\b": "",
    r"(\b(?:foot|leg)\b.* on the (?:left|right))(?= *[,.;!]| *$| for| and)": r"\1 foot",
    r"\bfor once\b|\b(?:like|as) in (?:a )?gym class": "",
    r"\byaw (?=rotation|turn)": "",
    r"\bnothing else\b": "not anything else",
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
TOUCHING = [
    rf"{ing('touch', 'hit')} {FLOOR} with {PART}",
    rf"(?:{ing('let')} )?{PART} {ing('touch', 'hit', 'scrape')} {FLOOR}",
]

# Why text that starts like this is not understood.
CAUSES = {
    r"[-\u2212] ?\.?\d|minus\b": "It reads no negative speeds or distances. Give the direction in words.",
    r"[\d,./\u2044]*\d": 'Write one number, as "2" or "2.5", with a unit that it knows.',
    r"(?:before|if|unless)\b": 'Name the actions in order, joined by "then".',
    r"\w*[^\W\x00-\x7f]": "It reads English only.",
}
