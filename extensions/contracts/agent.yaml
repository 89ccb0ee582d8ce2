# Questions about one contract, in English or Chinese.
#   agent = Agent("extensions/contracts", sources="contract.pdf")
# For the penalty, add the law that caps it: agent.add_sources("civil-code.md", role="law", timeless=True)
agent:
  tools: tools.py
  intents:
    - name: governing_law
      when:
        keywords: [governing law, applicable law, choice of law, 准据法, 管辖法律]
        patterns:
          - '\b(which|what|whose)\b.{0,30}\blaws?\b.{0,40}\b(govern|appl)'
          - '\bgoverned by (which|what|whose)\b|\b(which|what) (jurisdiction|state|country) governs\b'
          - '(适用|受).{0,10}(法律|国法)|法律适用'
      unless:
        keywords: [arbitration, court, venue, penalty, clause, section, 仲裁, 法院, 违约金, 哪一条, 第几条]
      tools:
        - {use: law_by_wording, gives: law}
        - {use: law_by_model, gives: law}
      requires:
        law:
          agree: 2
          aliases:
            England: [English]
            Scotland: [Scots, Scottish]
            People's Republic of China: [PRC, P.R.C, P.R. China, China, Chinese]
            Australia: [Australian]
            Belgium: [Belgian]
            Denmark: [Danish]
            France: [French]
            Germany: [German]
            India: [Indian]
            Ireland: [Irish]
            Israel: [Israeli]
            Italy: [Italian]
            Japan: [Japanese]
            Netherlands: [Dutch]
            Spain: [Spanish]
            Sweden: [Swedish]
            Switzerland: [Swiss]
            中华人民共和国: [中国, 中華人民共和國]

    - name: agreement_date
      when:
        keywords: [agreement date, contract date, signing date, 签订日期, 签署日期, 签约日期, 合同日期, 协议日期]
        patterns:
          - '\bdate of (this|the)( \w+){0,3} (agreement|contract)\W*$'
          - '\b(when|what date) (was|is) (this|the)( \w+){0,3} (agreement|contract) (made|signed|dated|entered|concluded)'
          - '(什么时候|何时|哪一?天)(签订|签署|签)|(合同|协议)的日期'
      unless:
        patterns: ['\b(effective|end|start|expir|terminat|renew|commenc|deliver|pay|due)|生效|到期|终止']
      tools:
        - {use: date_by_wording, gives: date}
        - {use: date_by_model, gives: date}
      requires:
        date: {kind: date, agree: 2}

    - name: renewal_notice
      when:
        patterns: ['\bnotice\b.*renew', 'renew.*\bnotice\b', '(续约|续签|续期|续展).*(通知|提前)', '(通知|提前).*(续约|续签|续期|续展)']
      tools:
        - {use: notice_by_wording, gives: notice}
        - {use: notice_by_model, gives: notice}
      requires:
        notice: {agree: 2}

    - name: penalty_cap
      when:
        patterns:
          - '\b(penalty|liquidated damages)\b.*\b(cap|legal limit|lawful|legal|allowed|too high|excessive)\b'
          - '违约金.*(上限|过高|合法|超过|超出)'
      tools:
        - {use: penalty_share, gives: penalty}
        - {use: legal_cap, gives: cap}
      requires:
        penalty: {kind: number}
        cap: {kind: number, apart_from: penalty}
      conclusions:
        - condition: penalty > cap
          answer: The penalty of {penalty}% of the contract price exceeds the cap of {cap}%.
          answer_zh: 违约金为合同金额的 {penalty}%，超过 {cap}% 的上限。
        - answer: The penalty of {penalty}% of the contract price is within the cap of {cap}%.
          answer_zh: 违约金为合同金额的 {penalty}%，未超过 {cap}% 的上限。
