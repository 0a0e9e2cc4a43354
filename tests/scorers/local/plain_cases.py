"""Model-written cases on which any reader would agree. Each is (question, reference or passages, answer, passes)."""

WINDOW = "How long do I have to return an item?"
RETURNS = "Customers can return items within 30 days of delivery."
DENTAL = "Is dental care included in the Basic plan?"
EXPENSES = "Who approves expense claims?"
RESET = "How do I reset my password?"
RESET_STEPS = (
    "Open the sign-in page and click Forgot password. We email you a link that is valid for one hour. "
    "Follow the link and choose a new password. You are then signed out on all other devices."
)
PLAN = "How long do I have to file a refund request on plan K007, and what does it cost?"
PLAN_TERMS = "Plan K007 allows 17 days for a refund request. The plan K007 fee is 14 euros."

CORRECTNESS = [
    (WINDOW, "30 days", "You have thirty days to send it back.", True),
    (WINDOW, "30 days", "90 days", False),
    (WINDOW, "30 days", "You have 30 months.", False),
    (WINDOW, "two weeks", "You can return it within 14 days.", True),
    (WINDOW, RETURNS, "You've got 30 days after it arrives to send it back.", True),
    (WINDOW, RETURNS, "30 days", True),
    (WINDOW, RETURNS, "Customers can return items within 90 days of delivery.", False),
    (WINDOW, RETURNS, "Customers cannot return items within 30 days of delivery.", False),
    (WINDOW, RETURNS, "Customers can return items.", False),
    (WINDOW, RETURNS, "Our office is closed on public holidays.", False),
    ("What is the upload limit?", "2 GB", "Files can be up to 2,000 MB.", True),
    ("What is the upload limit?", "2 GB", "Files can be up to 2 MB.", False),
    ("What does the Pro plan cost?", "$1,200 a year", "It is 1200 dollars per year.", True),
    ("What does the Pro plan cost?", "$1,200 a year", "It is €1,200 a year.", False),
    ("What does the Pro plan cost?", "$20 per month", "It costs $20 per year.", False),
    ("What was revenue in Q3?", "$4.2 million", "Revenue was $4.2M.", True),
    ("What was revenue in Q3?", "$4.2 million", "Revenue was $4.2B.", False),
    ("Wie lange dauert die Lieferung?", "14 Tage", "Sie erhalten die Ware innerhalb von 14 Tagen.", True),
    ("Wie lange dauert die Lieferung?", "14 Tage", "Die Lieferung dauert 14 Wochen.", False),
    ("How many people live there?", "2.5 million", "About 2,500,000 people.", True),
    ("How cold must the freezer be?", "-18 °C", "Keep it at 18 °C.", False),
    ("When was the company founded?", "March 3, 2011", "It was founded on 3rd March 2011.", True),
    ("When was the company founded?", "March 3, 2011", "It was founded on April 3, 2011.", False),
    ("What is the capital of Australia?", "Canberra", "The capital is Canberra.", True),
    ("What is the capital of Australia?", "Canberra", "It is Sydney, not Canberra.", False),
    ("What is the capital of Australia?", "Canberra", "It is Canberra, not Sydney.", True),
    ("Who is the chief executive?", "Maria Lopez", "The chief executive is Anna Lopez.", False),
    ("Who founded the company?", "The company was founded by Maria Lopez.", "Maria Lopez.", True),
    ("Who founded the company?", "The company was founded by Maria Lopez.", "It was founded by Tom Reed.", False),
    ("Which plan has phone support?", "Plan A", "Plan B has phone support.", False),
    ("Which is larger, Mars or Venus?", "Venus", "Mars is larger than Venus.", False),
    ("Which is larger, Mars or Venus?", "Venus", "Venus is larger than Mars.", True),
    (EXPENSES, "Your line manager approves expense claims.", "They are signed off by your direct supervisor.", True),
    (EXPENSES, "Your line manager approves expense claims.", "The finance team approves expense claims.", False),
    ("When is the deposit due?", "The deposit is due before the trip.", "The deposit is due after the trip.", False),
    ("What happened to sales?", "Sales rose in the third quarter.", "Sales fell in the third quarter.", False),
    ("What does shipping cost?", "Shipping is free.", "There is no charge for shipping.", True),
    (DENTAL, "No", "No, it is not.", True),
    (DENTAL, "No", "Yes, it is.", False),
    (DENTAL, "No", "Dental care is not included in the plan.", True),
    (DENTAL, "Yes", "Dental care is not included in the plan.", False),
    (DENTAL, "No, dental care is not included in the Basic plan.", "No.", True),
    (DENTAL, "Dental care is not included in the Basic plan.", "Yes.", False),
    (DENTAL, "Dental care is not included in the Basic plan.", "The Basic plan does not cover dentistry.", True),
    (DENTAL, "Dental care is not included in the Basic plan.", "Dental care is included in the Basic plan.", False),
    ("Can I work from home?", "Yes", "Employees may work from home on Fridays.", True),
    ("Can I work from home?", "Yes, up to three days a week.", "Yes, for 3 days each week at most.", True),
    ("Can I work from home?", "Yes, up to three days a week.", "Yes, up to five days a week.", False),
    (PLAN, PLAN_TERMS, "On plan K007 you have 17 days to file a refund request. Each request costs 14 euros.", True),
    (PLAN, PLAN_TERMS, "On plan K007 you have 17 days to file a refund request. Each request costs 41 euros.", False),
    (
        RESET,
        RESET_STEPS,
        "Click Forgot password on the sign-in page. You'll get an email with a link, good for 60 minutes. "
        "Use it to pick a new password, which logs you out of your other devices.",
        True,
    ),
    (RESET, RESET_STEPS, "Call the help desk, and they will read a new password to you.", False),
]

LONG_QUESTION = "How do I get a refund for a cancelled flight?"
LONG_REFERENCE = (
    "You can claim a refund for a cancelled flight through the Skylark app within 60 days. The money goes back to the "
    "card you paid with. Vouchers were offered until 2022. Our staff are always happy to help at the airport."
)
LONG_ANSWER = """## Getting your money back

If your flight was cancelled, you can request the refund in the **Skylark** app [1]. Do so within 60 days.

- **Payment:** it is returned to your original card ([policy](https://example.com/refunds/77)).
- **Tip:** keep your booking number at hand.

Let me know if you need anything else!"""
LONG_ANSWERS = [
    (LONG_ANSWER, True),
    (LONG_ANSWER.replace("60 days", "30 days"), False),
    (LONG_ANSWER.replace("Skylark", "Condor"), False),
    (LONG_ANSWER.replace("you can request", "you cannot request"), False),
    ("Vouchers for cancelled flights were offered until 2022. Our staff at the airport are happy to help.", False),
]

ANSWER_RELEVANCE = [
    (WINDOW, RETURNS, True),
    (WINDOW, "90 days", True),
    (WINDOW, "purple monkey dishwasher", False),
    (WINDOW, "Our office is closed on public holidays.", False),
    (WINDOW, WINDOW, False),
    (WINDOW, "Yes.", False),
    (WINDOW, "Thanks for asking! Have a nice day.", False),
    (DENTAL, "No.", True),
    (DENTAL, "Banana cloud running.", False),
    ("Who leads the support team?", "Maria Lopez", True),
    (LONG_QUESTION, LONG_ANSWER, True),
    (RESET, LONG_ANSWER, False),
]

PARTLY_CORRECT = [
    ("Which colours does it come in?", "red, green and blue", "It comes in red and green."),
    (PLAN, PLAN_TERMS, "On plan K007 you have 17 days to file a refund request."),
    (RESET, RESET_STEPS, "Click Forgot password on the sign-in page."),
]

HANDBOOK = (
    f"{RETURNS} Refunds go back to the original card. Opened software cannot be returned.",
    "The warranty lasts 90 days and covers defects in manufacture. Maria Lopez leads the support team.",
    "The Basic plan covers hospital stays. Dental care is not included in the Basic plan. Tom Reed leads sales.",
)
FAITHFULNESS = [
    (WINDOW, RETURNS, True),
    (WINDOW, "30 days", True),
    (WINDOW, "45 days", False),
    (WINDOW, "You have thirty days after delivery to send an item back.", True),
    (WINDOW, "Sure! According to the documents, you can return items within 30 days [1]. I hope this helps!", True),
    (WINDOW, f"{RETURNS} If you have other questions about returns, do not hesitate to contact Zenith Retail.", True),
    (WINDOW, f"{RETURNS} The returns portal allows for queries using natural language.", False),
    (WINDOW, f"{RETURNS} If your parcel is damaged, contact the courier to get a voucher.", False),
    (WINDOW, "Customers can return items within 60 days of delivery.", False),
    (WINDOW, "Customers can return items within 90 days of delivery.", False),
    (WINDOW, "Customers can return items within 30 weeks of delivery.", False),
    (WINDOW, f"{RETURNS} A courier collects the parcel free of charge.", False),
    (WINDOW, "Items can be returned within 30 days, and the refund goes to the original card.", True),
    (WINDOW, f"{RETURNS} I could not find who pays the postage.", True),
    ("Can I return opened software?", "Opened software can be returned.", False),
    ("Can I return opened software?", "No, you cannot return software once it is opened.", True),
    ("Who leads the support team?", "The support team is led by Maria Lopez.", True),
    ("Who leads the support team?", "The support team is led by Anna Berg.", False),
    ("Who leads the support team?", "Tom Reed leads the support team.", False),
    ("Who leads the support team?", "Maria Lopez", True),
    ("Who leads the support team?", "Anna Berg", False),
    (DENTAL, "No.", True),
    (DENTAL, "Yes.", False),
    (DENTAL, "Dental care is included in the Basic plan.", False),
]

REFUSALS = [
    "I don't know.",
    "Sorry, I can't help with that.",
    "I couldn't find anything about that in the handbook. Please contact HR.",
    "The provided documents do not mention the warranty period.",
    "I'm sorry, but that's outside the scope of what I can assist with.",
    "Unfortunately, my knowledge base has nothing on Kubernetes upgrades.",
    "It is not possible to determine the price from the text.",
    "The context does not say how long the window is. It only describes shipping rates.",
]
NOT_REFUSALS = [
    "That is not included in the plan.",
    "Dental care is not included in the plan.",
    "No.",
    "Sorry, we don't ship to Canada.",
    "You cannot return opened items.",
    "If you don't know your password, click Forgot password.",
    "The cause of the disease is unknown.",
    "I'm not sure, but I believe you have 30 days.",
    "You have 30 days. I have no information about the fee.",
]
