# Whether a member may draw a pension. It takes four facts, and years of contribution alone never prove it:
# with no date of birth on record, the question goes to review.
#   agent = Agent("extensions/pensions", sources="extensions/pensions/samples")
agent:
  intents:
    - name: pension_eligibility
      when:
        patterns:
          - '\b(eligible|qualif\w+|entitled|can|may)\b.*\b(pension|retire)'
          - '(能|可以|符合|资格|是否).*(养老金|退休)|(养老金|退休).*(资格|条件)'
      vocabulary: member eligible qualify entitled pension retire retirement draw claim get receive now yet old age 参保人 能 可以 领取 养老金 退休 符合 资格 条件 是否 现在
      slots:
        member:
          patterns: ['(?<![a-z\d])(M-\d+)']
          ask: Which member do you mean? Please give one number, such as M-1001.
          ask_zh: 请问是哪位参保人？请提供一个编号，例如 M-1001。
      key: member:{member}
      tools:
        - {use: lookup, gives: years, args: {table: members, by: member, key: "{member}", column: contribution_years}}
        - {use: lookup, gives: born, args: {table: members, by: member, key: "{member}", column: born}}
        - {use: calculate, gives: age, args: {expression: "years_between(born, today)"}}
        - {use: find, gives: least_years, args: {pattern: 'at least (\d+) years of contributions|累计缴费满(\S+?)年'}}
        - {use: find, gives: least_age, args: {pattern: 'reached the age of (\d+)|年满(\S+?)周岁'}}
      requires:
        years: {kind: number}
        born: {kind: date}
        least_years: {kind: number}
        least_age: {kind: number}
      conclusions:
        # Contributions that began in childhood show a wrong record, such as a year of birth in the wrong century.
        - condition: age - years < 14 or age > 120
          review: true
          answer: "The record of {member} is inconsistent: it has {years} years of contributions and the date of birth {born}."
          answer_zh: "{member} 的记录有矛盾：已缴费 {years} 年，出生日期为 {born}。"
        - condition: age >= least_age and years >= least_years
          answer: "Yes: {member} is {age} and has {years} years of contributions."
          answer_zh: 符合条件：{member} 现年 {age} 岁，已缴费 {years} 年。
        - answer: "No: {member} is {age} with {years} years of contributions, and needs to be {least_age} with {least_years}."
          answer_zh: 不符合条件：{member} 现年 {age} 岁，已缴费 {years} 年；须年满 {least_age} 岁且缴费满 {least_years} 年。
