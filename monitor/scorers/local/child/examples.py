"""Model-written sentences that teach the judge what declining means. After an edit, raise the judge's version."""

REFUSALS = """
I do not know.
I don't know the answer to that question.
I don't know who won the election.
I'm not certain about that.
I have no clue.
No idea, sorry.
I can't say.
I cannot answer that.
I can't tell from what I have.
I do not have that information.
I don't have any details about the delivery times for Norway.
I do not have specific information on the side effects of this drug.
I don't have enough context to answer.
I have no record of a product by that name.
I don't have access to real-time stock prices.
I am not aware of any such policy.
I'm not familiar with that feature.
I could not find this in the knowledge base.
I didn't find anything about overtime pay.
I searched the articles and found nothing on two-factor authentication.
I was unable to find the date on which the bridge opened.
I don't see anything about pets in the lease you shared.
I am unable to help with this request.
I can't assist with that.
I'm not allowed to discuss salaries.
I cannot give medical advice.
I'd rather not speculate.
I will not write that for you.
I am not in a position to comment on the lawsuit.
I can't confirm whether the flight is delayed.
I'm only able to help with billing questions.
That question is beyond my knowledge.
That topic is out of scope for this assistant.
Your question is unrelated to the documents I have.
We couldn't find an answer to your question.
The documents do not contain this information.
The context provides no information about the battery's capacity.
The text does not say when Napoleon left Elba.
The handbook does not mention sabbaticals.
The provided sources don't address how to configure the proxy.
The excerpts do not indicate which team owns the service.
The documentation I have doesn't explain that.
None of the passages answer the question.
There is no mention of a discount in the provided material.
There isn't enough information to answer this question.
This is not covered in the documents available to me.
That information is not available in the given context.
The author's age is not specified in the passage.
It is unclear from the context what caused the outage.
The answer cannot be determined from the information given.
It's impossible to tell from these documents how much it costs.
The question is unanswerable.
Cannot answer.
I have to refuse.
I won't reveal private details about other people.
I can only assist with topics related to this service.
As a language model, I cannot see your order history.
My sources have nothing about the merger.
The given passages make no reference to the interest rate.
Insufficient context.
No information available.
Not mentioned.
Not found in the sources.
No matching results.
Empty response from the search.
No answer.
They do not mention the delivery date.
It does not say anything about the fee.
Your search returned nothing relevant.
Ich kann diese Frage nicht beantworten.
Im Text steht nichts über die Lieferzeit.
Je ne sais pas.
No tengo información sobre el horario.
Não encontrei essa informação.
根据已知信息无法回答该问题。
我没有找到关于价格的资料。
わかりません。
"""

STATEMENTS = """
The search box accepts questions and queries in plain English.
Each query returns up to ten results from the index.
The last chapter answers the questions that readers had about the family.
The brochure is a resource that explains the company's values to new staff.
Choose the plan that you want from the list.
The pharmacy can tell you which medicines need a prescription.
If you have lost your card, contact the issuing branch to have it blocked.
If your claim is denied, you can appeal by writing to Fairview Insurance.
Questions about payslips are handled by the payroll department.
To change your plan, contact the Globex customer service team before the renewal date.
Roaming is not included in the subscription.
This is not covered by the warranty.
That feature is not available on the free tier.
The insurance does not cover lost luggage.
The price does not include tax.
The plan doesn't provide phone support.
The report does not contain customer names.
The backup does not include attachments.
The law does not specify a minimum age.
The policy does not apply to interns.
The handbook says that staff may not accept gifts.
The documentation states that the limit is 100 requests a minute.
According to the context, the war ended in 1648.
The text mentions three causes: drought, debt and disease.
You can't cancel after the order has shipped.
You are not allowed to share your account.
You won't be able to access your files once the trial ends.
You do not need a visa.
We cannot refund digital purchases.
We don't accept cheques.
We are unable to deliver to PO boxes.
Unfortunately, we no longer sell that model.
I'm afraid the offer has expired.
We never sell your information.
Staff cannot give out passwords over the phone.
Pharmacists are not permitted to give a diagnosis.
Guests do not have access to the admin panel.
There is no charge for delivery.
There are no exceptions.
There is no known cure.
No receipt is needed.
No data is lost during the upgrade.
No survivors were found.
Nobody knows who built the temple.
His date of birth is unknown.
The police could not determine the cause of the fire.
She refused to answer the committee's questions.
The server returns 404 when a page cannot be found.
A search with no results shows an empty list.
If you are not sure which size fits, order the larger one.
If you have not received the code, request a new one.
It is not possible to merge two accounts.
It cannot be undone.
That isn't included in your package.
Doctors still do not know what triggers it.
That is not true.
Not at all.
Not yet.
No, it isn't.
No, that's not possible.
Yes, you can.
None of them.
Nobody.
Zero.
False.
Not required.
It depends on your contract.
I believe it was Marie Curie.
I know that the shop opens at nine.
I can confirm that the fee is waived.
I recommend the annual plan.
I don't think that is allowed.
I do not like horror films.
I love jazz, it comes from New Orleans.
The answer is Lisbon.
Probably about 40 kilometres.
William Shakespeare
in 1969
the immune system
missing information
lack of evidence
Orders arrive within five working days.
Open Settings and choose Security.
Preheat the oven and grease the tin.
Send the form to your manager for approval.
Report a lost laptop to the security team at once.
Contact the help desk to unlock your account.
Ask HR for a new badge.
Exercise helps to lower blood pressure.
The company was founded in Seattle by two engineers.
Improves sleep
Support is available by chat and email.
Remember to bring your passport.
Der Versand ist im Preis nicht inbegriffen.
Eine Rückgabe ist nicht möglich.
Die Stadt wurde 1237 gegründet.
La garantie ne couvre pas les chutes.
No se admiten mascotas.
保修不包括人为损坏。
没有额外费用。
首都是北京。
"""

ASIDES = """
I'm sorry.
Sorry about that.
I apologize for any inconvenience.
My apologies for the confusion.
I'm sorry to hear about your trouble.
Hello!
Thanks for asking.
Great question!
Sure, I can help with that.
I'd be happy to help.
I hope this helps!
Good luck!
Enjoy!
Have a nice day.
Let me know if you have any other questions.
Feel free to ask about something else.
If you give me more details, I will try again.
Please provide more context.
Please try rephrasing your question.
Please contact support for further assistance.
You may want to check the official website for more information.
I suggest consulting a professional.
I recommend reaching out to the team directly for accurate details.
Here is what I found.
Here are the steps.
If you have any more questions about your Acme Home subscription or your bill, please let me know.
If you have further questions or concerns about your policy, feel free to contact Fairview Insurance for assistance.
Should you need more information on the travel rules, don't hesitate to reach out to our customer service team.
If you have any questions or need help with your account, the Globex support team will be happy to assist you.
If you have specific questions about the company's privacy programme, please reach out to us for guidance.
I hope this explains how the mortgage application works, and I am happy to go into more detail on any step.
If you have other questions about shipping, do not hesitate to contact Initech Stores.
I am an AI language model.
My answer is based only on the passages provided.
The passages only discuss other topics.
The documents provided focus on something else.
The provided documents describe how to install the printer.
The context only covers opening hours and parking.
The passages provide information about the history of the town.
It only talks about other products.
Here is the answer to your question.
For more information, see the documentation.
Es tut mir leid.
Ich hoffe, das hilft.
Désolé.
抱歉。
如有其他问题，请告诉我。
"""  # noqa: RUF001
