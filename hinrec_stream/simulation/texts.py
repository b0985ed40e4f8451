"""What simulated users write: posts on their group's subject, and comments with feeling, in English and Chinese."""

from random import Random

LANGUAGES = ("en", "zh")

_SUBJECTS = {
    "sports": (
        "derby,penalty,goalkeeper,marathon,playoff,coach,stadium,referee,striker,relay,tournament,transfer,"
        "dunk,sprint,league table,training camp,semifinal,free kick,tennis serve,medal",
        "比赛,点球,守门员,马拉松,季后赛,教练,球场,裁判,前锋,接力,联赛,转会,扣篮,冲刺,积分榜,集训,半决赛,任意球,网球,金牌",
    ),
    "technology": (
        "compiler,database,laptop,chip,keyboard,browser,kernel,robot,firmware,server,algorithm,battery,"
        "router,debugger,smartphone,cloud bill,sensor,code review,graphics card,network",
        "编译器,数据库,笔记本,芯片,键盘,浏览器,内核,机器人,固件,服务器,算法,电池,路由器,程序,手机,云计算,传感器,代码,显卡,网络",
    ),
    "food": (
        "dumpling,sourdough,noodle soup,curry,espresso,hotpot,bakery,recipe,barbecue,cheesecake,salad,tofu,"
        "pancake,risotto,chili oil,pizza,breakfast,dessert,mushroom stew,oven",
        "饺子,面包,拉面,咖喱,咖啡,火锅,糕点,菜谱,烧烤,蛋糕,沙拉,豆腐,煎饼,炒饭,辣椒,披萨,早餐,甜品,蘑菇,烤箱",
    ),
    "travel": (
        "night train,hostel,island,glacier,passport,ferry,old town,trail,airport,campsite,temple,beach,"
        "road trip,backpack,canyon,harbour,itinerary,desert,cable car,village",
        "火车,民宿,海岛,冰川,护照,渡轮,古镇,徒步,机场,营地,寺庙,沙滩,自驾,背包,峡谷,港口,行程,沙漠,缆车,村庄",
    ),
    "music": (
        "album,guitar,concert,chorus,drummer,piano,playlist,orchestra,vinyl,melody,bassline,singer,"
        "jazz trio,encore,violin,remix,ballad,synthesizer,rehearsal,setlist",
        "专辑,吉他,演唱会,合唱,鼓手,钢琴,歌单,乐团,唱片,旋律,贝斯,歌手,爵士,歌词,小提琴,混音,民谣,摇滚,排练,乐队",
    ),
    "film": (
        "trailer,director,sequel,screenplay,cinema,documentary,actress,premiere,animation,plot twist,comedy,"
        "thriller,box office,camera work,costume,subtitle,western,finale,casting,stunt",
        "预告片,导演,续集,剧本,影院,纪录片,演员,首映,动画,剧情,喜剧,悬疑片,票房,镜头,造型,字幕,武侠片,结局,角色,特效",
    ),
    "science": (
        "telescope,comet,fossil,genome,experiment,eclipse,microscope,galaxy,molecule,theorem,laboratory,"
        "volcano,neuron,satellite,enzyme,particle,orbit,bacteria,equation,nebula",
        "望远镜,彗星,化石,基因,实验,日食,显微镜,星系,分子,定理,实验室,火山,神经元,卫星,细胞,粒子,轨道,细菌,方程,星云",
    ),
    "pets": (
        "kitten,puppy,parrot,aquarium,hamster,leash,shelter,rabbit,vet visit,terrier,goldfish,tortoise,"
        "cat tree,collar,kennel,beagle,chew toy,grooming,birdcage,pony",
        "小猫,小狗,鹦鹉,鱼缸,仓鼠,遛狗,领养,兔子,兽医,柯基,金鱼,乌龟,猫粮,项圈,狗窝,金毛,玩具,猫砂,鸟笼,宠物",
    ),
}
CATEGORIES = tuple(_SUBJECTS)
_NOUNS = [[words.split(",") for words in languages] for languages in _SUBJECTS.values()]


def _choices(*languages: str) -> list[list[str]]:
    return [phrases.split("|") for phrases in languages]


_OPENINGS = _choices(
    "Notes on the {} and the {}|Comparing the {} with the {}|First the {}, then the {}|"
    "A question about the {} and the {}|Photos of the {} and the {}|From the {} to the {}|"
    "What the {} taught me about the {}|My guide to the {} and the {}|Came for the {}, stayed for the {}",
    "聊聊{}和{}|比较一下{}与{}|先看{}，再看{}|请教关于{}和{}的问题|分享{}和{}的照片|从{}到{}|"
    "{}让我重新认识了{}|整理了{}和{}的笔记|为{}而来，却记住了{}",
)
_OCCASIONS = _choices(
    "this morning|last night|on Monday|on Friday|over the weekend|after work|at noon|in spring|in autumn|"
    "before dawn|during the holiday|with my sister|with old friends|with a colleague|in the rain|at home",
    "今天早上|昨天晚上|周一|周五|这个周末|下班以后|中午|春天|秋天|天亮之前|假期里|和姐姐一起|和老朋友一起|和同事一起|下雨天|在家里",
)
_CLOSINGS = _choices(
    "Next up: the {} and the {}.|More on the {} soon, and maybe the {}.|Who else follows the {} or the {}?|"
    "Still thinking about the {} and that {}.|Ask me about the {} or the {}.|The {} matters more than the {}.|"
    "Tomorrow it is the {} or the {}.|Nobody mentions the {}, let alone the {}.",
    "下次说说{}和{}。|还想了解{}以及{}。|有人也关注{}或者{}吗？|一直在想{}和那个{}。|欢迎来问{}或{}。|"
    "{}比{}更重要。|明天轮到{}还是{}？|很少有人提到{}，更别说{}。",
)
_POST_FORMS = ("{opening} {occasion}. {closing} #{tag}", "{occasion}，{opening}。{closing}#{tag}#")
_PRAISE = _choices(
    "I love this {}|What a wonderful {}|Great {}, thank you|The best {} so far|This {} made me happy|"
    "Not bad at all, a lovely {}|Brilliant {}, well done|Such a beautiful {}",
    "太喜欢这个{}了|{}真精彩|{}很棒，谢谢分享|这是最好的{}|看到{}好开心|{}真不错|{}太赞了|好美的{}",
)
_SCORN = _choices(
    "I hate this {}|What a terrible {}|Awful {}, a waste of time|The worst {} ever|This {} makes me angry|"
    "Not good, a boring {}|Stupid {}, so disappointing|I do not like this {}",
    "真讨厌这个{}|{}太糟糕了|{}很垃圾，浪费时间|这是最差的{}|看到{}就生气|{}一点也不好|{}太让人失望了|我不喜欢这个{}",
)
_SMILES = _choices("||!| :)| :D| 😊| 👍| ❤️", "||！|[哈哈]|[赞]|[爱你]|😊|👍")
_FROWNS = _choices("||!| :(| >:(| 😡| 👎| 😞", "||！|[怒]|[鄙视]|[泪]|😡|👎")


def write_post(random: Random, group: int, language: int) -> str:
    """Write two sentences and a tag about five things that interest `group`."""
    nouns = random.sample(_NOUNS[group][language], 5)
    return _POST_FORMS[language].format(
        opening=random.choice(_OPENINGS[language]).format(*nouns[:2]),
        occasion=random.choice(_OCCASIONS[language]),
        closing=random.choice(_CLOSINGS[language]).format(*nouns[2:4]),
        tag=nouns[4].replace(" ", ""),
    )


def write_comment(random: Random, group: int, language: int, pleased: bool) -> str:
    """Write praise or scorn, most often with an emoticon."""
    phrases, emoticons = (_PRAISE, _SMILES) if pleased else (_SCORN, _FROWNS)
    noun = random.choice(_NOUNS[group][language])
    return random.choice(phrases[language]).format(noun) + random.choice(emoticons[language])
