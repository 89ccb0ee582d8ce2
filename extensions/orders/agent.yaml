# Live state from a SQLite table `orders`. Each question reads the row as it is now.
#   agent = Agent("extensions/orders", sources="extensions/orders/samples/orders.sqlite")
# verdict.key and verdict.version are the business key and the state version for a SemanticCache.
# Ask with user=. An order is shown only to the user in its `customer` column, and never to a question with no user.
# For staff who may see every order, make a copy of this pack without `owner: customer`.
agent:
  intents:
    - name: order_status
      when:
        patterns:
          - '\b(status|state)\b.*\border\b|\border\b.*\b(status|state)\b|\b(where is|where''s|track)\b.*\border\b'
          - '\b(has|is|was)\b.*\border\b.*\b(shipped|sent|delivered|cancell?ed)\b'
          - '订单.*(状态|到哪|进度|发货了|怎么样)'
      vocabulary: order number no id status state current now track been shipped sent delivered cancelled yet 订单号 状态 到哪 进度 发货 怎么样 现在 目前
      slots: &order
        order:
          patterns: ['(?:\border(?: (?:number|no\.?|id))?|订单号?|#)[\s:#]*(\d+)(?![.,]?\d)']
          ask: Which order do you mean? Please give one order number.
          ask_zh: 请问是哪个订单？请提供一个订单号。
      key: order:{order}
      tools:
        - {use: lookup, gives: status, args: {table: orders, key: "{order}", column: status, owner: customer}}
      conclusions:
        - answer: Order {order} is {status}.
          answer_zh: 订单 {order} 的状态是 {status}。

    - name: return_deadline
      priority: 1
      when:
        patterns: ['\breturn\b.*\border\b|\border\b.*\breturn(ed)?\b', '订单.*退货|退货.*订单']
      vocabulary: order number no id return until still deadline last day 订单号 退货 还能 可以 期限 截止 最晚 到
      slots: *order
      key: order:{order}
      tools:
        - {use: lookup, gives: delivered, args: {table: orders, key: "{order}", column: delivered_on, owner: customer}}
        - {use: lookup, gives: days, args: {table: orders, key: "{order}", column: return_days, owner: customer}}
        - {use: calculate, gives: deadline, args: {expression: "add_days(delivered, days)"}}
      requires:
        delivered: {kind: date}
        days: {kind: number}
      conclusions:
        - condition: today <= deadline
          answer: Order {order} can be returned until {deadline}.
          answer_zh: 订单 {order} 可在 {deadline} 之前（含当日）退货。
        - answer: Order {order} could be returned until {deadline}.
          answer_zh: 订单 {order} 的退货期已于 {deadline} 截止。
