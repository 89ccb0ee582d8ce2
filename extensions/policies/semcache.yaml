# Policies by kind of question. Copy this file, put in your own words, then:
#   %semcache load semcache.yaml        or        workbench tune LABELS --config semcache.yaml
cache:
  policies:
    - name: credentials
      treat: never
      when:
        keywords: [my password is, my pin is, api key, 我的密码是]
        patterns: ['(?<!\d)(?:\d[ -]?){15}\d(?!\d)']  # a card number
    - name: medicine
      treat: strict
      when:
        keywords: [dose, dosage, symptom, side effect, medication, pregnant, allergy, 剂量, 症状, 副作用, 怀孕, 药]
    - name: law
      treat: strict
      when:
        keywords: [contract, lawsuit, sue, legal, liable, court, 合同, 起诉, 违法, 法律]
    - name: money
      treat: strict
      when:
        keywords: [tax, loan, mortgage, invest, interest rate, 税, 贷款, 利率, 投资]
    - name: terms of business
      lifetime: slow
      when:
        keywords: [return policy, opening hours, shipping cost, warranty, 退货政策, 营业时间, 运费, 保修]
    - name: mathematics
      lifetime: static
      when:
        keywords: [theorem, derivative of, prime number, 定理, 导数, 质数]
    - name: creative writing
      treat: loose
      when:
        keywords: [poem, haiku, limerick, short story, joke, 首诗, 笑话]
