"""Common English verbs of work, separated by whitespace."""

BASE_FORMS = """
accept achieve acquire act adapt address adjust administer advise advocate align allocate analyse analyze
answer apply appraise approve arrange arrest assemble assess assign assist attach attend audit authorize
automate back bake balance bandage brief build buy calculate calibrate call care carry catalog certify
change charge check choose classify clean clear climb close coach collaborate collect command communicate
compare compile complete compose compute conduct confer configure confirm connect construct consult
contribute control convert cook coordinate correct counsel count create cut debug decide defend define
deliver demonstrate deploy describe design detect determine develop devise diagnose dig direct disassemble
discuss dismantle dispatch dispense dispose distribute dive document draft draw dress drill drive edit
educate eliminate employ enforce engage enhance ensure enter erect escort establish estimate evacuate
evaluate examine execute explain extinguish extract fabricate facilitate feed fight file fill find finish
fit fix fly follow forecast formulate gather generate give grade greet grind grow guard guide hand handle
harvest haul help hire identify implement improve increase inform initiate inject inspect install instruct
integrate interpret interview investigate isolate issue keep label launch lay lead lend liaise lift listen
load locate log look lubricate maintain make manage mark measure meet mend mentor mix modify monitor mop
mount move mow navigate negotiate notify observe obtain open operate optimize order organise organize
overhaul oversee pack paint park participate patch patrol pay perform photograph pick place plan position
pour prepare prescribe present prevent prioritize process procure produce program promote proofread propose
protect provide publish pull purchase put question raise read reassemble rebuild receive recommend
reconcile record recover recruit reduce refer refill refuel register release remove repair replace report
represent rescue research reset resolve respond restock restore retrieve return review revise run scan
schedule screen search secure select sell send serve service set sew sharpen shave ship solder solve sort
speak splice splint spray stack start steer sterilize stop store streamline study submit summarize
supervise support survey sweep take talk teach tell test tighten torque tow trace track train transcribe
transfer translate transport treat trim troubleshoot tune type unload update upgrade use utilize validate
verify wash watch weigh weld wire work write
"""

IRREGULAR_PAST_FORMS = """
bought built drew drove dug fed flew fought found gave grew held kept laid led made met oversaw paid ran sent
sold spoke taught took wrote
"""

LIGHT_VERBS = "carry deal find fix get give go handle help keep look make put run set take use work"
"""Verbs that leave most of the meaning to their object."""
