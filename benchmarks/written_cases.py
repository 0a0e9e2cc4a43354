"""Model-written, model-labelled short cases: the kinds of wrong answer that the public sets lack."""

from typing import NamedTuple


class Fact(NamedTuple):
    question: str
    value: str
    sentence: str
    """The reference, or a sentence of a passage."""
    reworded: str
    terse: str
    """Right, with few of the question's words."""
    other_value: str
    negated: str
    elsewhere: str
    """The right value, said of something else."""
    vague: str


class TwoParts(NamedTuple):
    question: str
    reference: str
    whole: str
    half: str


class SideRemark(NamedTuple):
    question: str
    reference: str
    main_point: str
    remark_only: str


_FACTS = """
How long is the trial? | 14 days | The trial lasts 14 days from sign-up. | You can try it for two weeks after you register. | 14 days, and no card is needed.
The trial lasts 21 days from sign-up. | The trial does not last 14 days. | Invoices are due in 14 days. | There is a trial for new customers.

What is the excess on a claim? | £250 | The excess on each claim is £250. | You pay the first £250 whenever you claim. | It's £250, taken off the payout.
You pay the first £400 whenever you claim. | There is no £250 excess on a claim. | A new windscreen costs £250. | An excess applies to claims.

Who signs off holiday requests? | the team lead | Holiday requests are signed off by the team lead. | Your team lead has to approve time off. | The team lead, usually within a day.
Holiday requests are signed off by the payroll office. | The team lead does not sign off holiday requests. | The team lead runs the morning meeting. | Holiday requests need to be signed off.

Where is the head office? | Rotterdam | The head office is in Rotterdam. | The company is headquartered in Rotterdam. | In Rotterdam, next to the station.
The company is headquartered in Antwerp. | The head office is not in Rotterdam. | Our ships are repaired in Rotterdam. | The head office is a modern building.

When does the pool open? | 7 am | The pool opens at 7 am every day. | You can swim from 7:00 daily. | From 7 am, weekends too.
The pool opens at 9 am every day. | The pool is not open at 7 am. | Breakfast is served at 7 am. | The pool opens every day.

How much luggage can I check in? | 23 kg | Passengers can check in 23 kg of luggage. | Your hold bag may weigh up to 23 kilograms. | Up to 23 kg per person.
Your hold bag may weigh up to 32 kilograms. | Passengers cannot check in 23 kg of luggage. | The folding wheelchair weighs 23 kg. | Passengers can check in luggage.

Which port does the agent listen on? | 8125 | The agent listens on port 8125. | By default it accepts connections on 8125. | 8125, over UDP.
The agent listens on port 9090. | The agent does not listen on port 8125. | We closed 8125 tickets last year. | The agent listens on a port.

Who wrote the safety manual? | Ingrid Holm | The safety manual was written by Ingrid Holm. | Ingrid Holm is its author. | Ingrid Holm, with help from two interns.
The safety manual was written by Peter Holm. | Ingrid Holm did not write the safety manual. | Ingrid Holm manages the canteen. | The safety manual was written last year.

What is the notice period? | three months | The notice period is three months. | You must tell us 3 months before you leave. | Three months, in writing.
The notice period is three weeks. | The notice period is not three months. | The roof repair took three months. | Employees have to give notice.

How many users does the Team plan allow? | 25 | The Team plan allows 25 users. | Up to twenty-five people can share a Team subscription. | You get 25 seats.
The Team plan allows 50 users. | The Team plan does not allow 25 users. | The office has 25 parking spaces. | The Team plan allows several users.

What is the filter made of? | activated carbon | The filter is made of activated carbon. | It uses activated carbon as its material. | Activated carbon, from coconut shells.
The filter is made of stainless steel. | The filter contains no activated carbon. | Doctors treat poisoning with activated carbon. | The filter is made of a durable material.

When was the bridge finished? | 1932 | The bridge was finished in 1932. | Construction was completed in 1932. | In 1932, after eight years of work.
Construction was completed in 1923. | The bridge was not finished in 1932. | The mayor was born in 1932. | The bridge was finished long ago.

What is the late fee? | $15 | The late fee is $15 per invoice. | Each overdue invoice incurs a charge of 15 dollars. | We add $15 to your next bill.
Each overdue invoice incurs a charge of 50 dollars. | There is no late fee of $15. | A T-shirt costs $15. | There is a fee for paying late.

How often are backups taken? | every six hours | Backups are taken every six hours. | Your data is copied at 6-hour intervals. | Every six hours, automatically.
Backups are taken every six days. | Backups are not taken every six hours. | The guards change every six hours. | Backups are taken regularly.

Which database does the service use? | PostgreSQL | The service stores its data in PostgreSQL. | It runs on a PostgreSQL database. | PostgreSQL, with one replica.
The service stores its data in MongoDB. | The service does not use PostgreSQL. | Our trainer gives a course on PostgreSQL. | The service stores its data in a database.

What is the interest rate on the savings account? | 3.5% | The savings account pays 3.5% interest. | Savers earn 3.5 percent. | 3.5%, paid monthly.
The savings account pays 5.3% interest. | The savings account does not pay 3.5% interest. | Unemployment fell to 3.5%. | The savings account pays interest.

Where do I hand in my badge? | at reception | Badges are handed in at reception. | Leave it with reception on your last day. | At reception, before you go.
Badges are handed in at the mail room. | Badges cannot be handed in at reception. | Umbrellas are sold at reception. | Badges must be handed in.

What causes scurvy? | a lack of vitamin C | Scurvy is caused by a lack of vitamin C. | People get it when their diet has too little vitamin C. | A lack of vitamin C over several months.
Scurvy is caused by a lack of iron. | Scurvy is not caused by a lack of vitamin C. | The juice was recalled for a lack of vitamin C. | Scurvy is a disease with a known cause.

How deep is the lake? | 310 metres | The lake is 310 metres deep. | Its bottom lies 310 m below the surface. | 310 metres at most.
The lake is 130 metres deep. | The lake is not 310 metres deep. | The radio mast is 310 metres tall. | The lake is very deep.

Who can delete a project? | the owner | Only the owner can delete a project. | A project can be removed by its owner and nobody else. | Just the owner, from the settings page.
Any member can delete a project. | The owner cannot delete a project. | The owner receives the monthly invoice. | Projects can be deleted.

What is the minimum age to rent a car? | 21 | You must be at least 21 to rent a car. | Drivers need to be 21 or older. | 21, with a full licence.
Drivers need to be 25 or older. | You do not have to be 21 to rent a car. | The bus to the airport is number 21. | There is a minimum age to rent a car.

How long does the battery last? | ten hours | The battery lasts ten hours on one charge. | A full charge gives you 10 hours of use. | About ten hours with the screen dimmed.
A full charge gives you 4 hours of use. | The battery does not last ten hours. | The flight to Lima takes ten hours. | The battery lasts a long time.

Which river flows through the town? | the Severn | The Severn flows through the town. | The town lies on the River Severn. | The Severn, which often floods in spring.
The town lies on the River Trent. | The Severn does not flow through the town. | The Severn is the name of our meeting room. | A river flows through the town.

When is the rent due? | on the first of the month | Rent is due on the first of the month. | Tenants pay on the 1st of each month. | On the first of the month, by transfer.
Rent is due on the last day of the month. | Rent is not due on the first of the month. | The fire alarm is tested on the first of the month. | Rent has to be paid on time.

What format are the exports in? | CSV | Exports are in CSV format. | You download your data as CSV files. | CSV, zipped if large.
Exports are in XML format. | Exports are not available as CSV. | The bank sends us its holidays as CSV. | Exports come in a standard format.

How much is the deposit? | 500 euros | The deposit is 500 euros. | You put down €500 as security. | €500, refunded when you leave.
You put down €900 as security. | No deposit of 500 euros is required. | The sofa is worth 500 euros. | A deposit is required.

Who coached the team in the final? | Luis Ortega | Luis Ortega coached the team in the final. | For the final, the side was managed by Luis Ortega. | It was Luis Ortega, in his last match.
Marco Bellini coached the team in the final. | Luis Ortega did not coach the team in the final. | Luis Ortega designed the new stadium. | The team had a coach in the final.

At what temperature should the vaccine be stored? | 4 °C | The vaccine should be stored at 4 °C. | Keep the doses refrigerated at 4 degrees Celsius. | 4 °C, away from light.
The vaccine should be stored at 14 °C. | The vaccine should not be stored at 4 °C. | Tomorrow will be cloudy and 4 °C. | The vaccine should be stored with care.

How do I contact billing? | by email | Billing can be contacted by email. | Send the billing team an email. | By email, at any hour.
Billing can be contacted by fax only. | Billing cannot be contacted by email. | The newsletter goes out by email. | Billing can be contacted.

What is the largest attachment I can send? | 20 MB | Attachments can be up to 20 MB. | You can attach files of 20 megabytes at most. | 20 MB per message.
Attachments can be up to 20 GB. | You cannot send attachments of 20 MB. | The app uses 20 MB of memory. | Attachments have a size limit.

How long does a refund take? | five working days | A refund takes five working days. | The money is back in your account within 5 business days. | Five working days, sometimes less.
A refund takes nine working days. | A refund does not take five working days. | The training course lasts five working days. | Refunds take some time.

Which language is spoken on the island? | Portuguese | Portuguese is spoken on the island. | The islanders speak Portuguese. | Portuguese, with a strong accent.
The islanders speak Spanish. | Portuguese is not spoken on the island. | The chef's favourite wine is Portuguese. | The island has one official language.

What happens to unused credits? | they expire | Unused credits expire at the end of the year. | Any credits that you have left are lost when the year ends. | They expire in December.
Unused credits carry over to the next year. | Unused credits never expire. | Check your passports, as they expire. | Some customers have unused credits.

How many days of leave do new staff get? | 26 days | New staff get 26 days of leave. | Starters are entitled to 26 days off. | 26 days, plus public holidays.
Starters are entitled to 20 days off. | New staff do not get 26 days of leave. | The strike went on for 26 days. | New staff get paid leave.

What did the audit find? | missing receipts | The audit found missing receipts. | Auditors discovered that some receipts were missing. | Missing receipts, mostly for travel.
The audit found forged signatures. | The audit found no missing receipts. | The app can remind you of missing receipts. | The audit was carried out in spring.

When does the contract end? | June 30, 2027 | The contract ends on June 30, 2027. | It runs until 30 June 2027. | On 2027-06-30, unless renewed.
The contract ends on July 30, 2027. | The contract does not end on June 30, 2027. | The summer party is on June 30, 2027. | The contract has an end date.

Which team handles data requests? | Legal | Data requests are handled by Legal. | The Legal team deals with requests for data. | Legal, through the usual form.
Data requests are handled by Marketing. | Legal does not handle data requests. | Legal has moved to the third floor. | Data requests are handled promptly.

What is the top speed of the scooter? | 25 km/h | The scooter has a top speed of 25 km/h. | It can go as fast as 25 km/h. | 25 km/h on the flat.
It can go as fast as 45 km/h. | The scooter cannot reach 25 km/h. | The wind was blowing at 25 km/h. | The scooter is quite fast.

How did prices change last year? | they rose | Prices rose last year. | Things became more expensive last year. | They rose, though only a little.
Prices fell last year. | Prices did not rise last year. | When the judge came in, they rose. | Prices were reviewed last year.

What do I need to open an account? | a passport | You need a passport to open an account. | Bring your passport and we can set up the account. | Only a passport.
You need a birth certificate to open an account. | You do not need a passport to open an account. | A thief was caught with a passport. | Opening an account is easy.

How long is the guarantee on the mattress? | ten years | The mattress has a guarantee of ten years. | It is covered for 10 years from purchase. | Ten years, if you keep the receipt.
It is covered for 2 years from purchase. | The mattress is not guaranteed for ten years. | The shop has been open for ten years. | The mattress has a guarantee.

Where are the logs kept? | in Frankfurt | The logs are kept in Frankfurt. | We store logs in our Frankfurt data centre. | In Frankfurt, encrypted.
We store logs in our Dublin data centre. | The logs are not kept in Frankfurt. | The book fair takes place in Frankfurt. | The logs are kept safely.

When should I take the tablet? | before meals | Take the tablet before meals. | Swallow it ahead of eating. | Before meals, with water.
Take the tablet after meals. | Do not take the tablet before meals. | The monks pray before meals. | Take the tablet as directed.

What does a day ticket cost? | $8 | A day ticket costs $8. | You can ride all day for eight dollars. | $8, or half that for children.
A day ticket costs $18. | A day ticket does not cost $8. | A sandwich in the café is $8. | Day tickets are good value.

Who discovered the comet? | Caroline Webb | The comet was discovered by Caroline Webb. | Caroline Webb was the first to spot it. | Caroline Webb, an amateur from Leeds.
The comet was discovered by Henry Ashby. | Caroline Webb did not discover the comet. | Caroline Webb won the county chess title. | The comet was discovered by chance.

How long can I keep a library book? | four weeks | Library books can be kept for four weeks. | The loan period is 28 days. | You have four weeks before it is due.
The loan period is 10 days. | Library books cannot be kept for four weeks. | Painting the hall takes four weeks. | Library books must be brought back.

Which is cheaper, the bus or the train? | the bus | The bus is cheaper than the train. | You pay less on the bus than on the train. | The bus, by a few euros.
The train is cheaper than the bus. | The bus is not cheaper than the train. | The bus was painted red last week. | Both the fares are listed online.

What is the name of the staff portal? | Beacon | The staff portal is called Beacon. | Employees know the portal as Beacon. | It's Beacon.
The staff portal is called Harbour. | The staff portal is not called Beacon. | The hikers climbed a hill named Beacon. | The staff portal has a new name.
"""  # noqa: E501

_TWO_PARTS = """
When does the museum open, and what is the entry fee? | The museum opens at 10 am. Entry costs 12 euros. | Doors open at 10 am, and a ticket is €12. | The museum opens at 10 am.
Who founded the firm, and in which year? | The firm was founded by Ada Kern. It began trading in 1987. | Ada Kern started it in 1987. | The firm was founded by Ada Kern.
How big is the Gold locker and how much is it? | The Gold locker holds 90 litres. The Gold locker rent is $6 a week. | The Gold locker has room for 90 litres. You pay $6 each week for it. | The Gold locker has room for 90 litres.
How long does delivery to zone Z4 take, and what does it cost? | Zone Z4 deliveries take 6 days. The zone Z4 charge is 9 euros. | A parcel to zone Z4 arrives in 6 days. Each one costs 9 euros. | A parcel to zone Z4 arrives in 6 days.
Where is the clinic, and when is it open? | The clinic is on Mill Road. It is open on Mondays and Thursdays. | You will find it on Mill Road, open Mondays and Thursdays. | The clinic is on Mill Road.
What are the limits on requests and on storage? | You may send 600 requests a minute. Storage is capped at 50 GB. | The limits are 600 requests per minute and 50 GB of storage. | The limit is 600 requests per minute.
How do I pair the headset? | Hold the power button until the light blinks. Open Bluetooth settings on your phone. Pick the headset from the list. Confirm the code. | Keep the power button pressed till it flashes, then choose the headset in your phone's Bluetooth settings and confirm the code. | Hold the power button until the light blinks.
How do I claim travel costs? | Log in to the finance portal and choose New claim. Upload your receipts. Enter the project code. Your manager then approves the claim. | Start a New claim in the finance portal, attach the receipts and add the project code. It then goes to your manager for approval. | Choose New claim in the finance portal.
How do I replace the ink? | Open the front cover and wait for the carriage to stop. Press the old cartridge to release it. Push the new one in until it clicks. Close the cover and print a test page. | Lift the front cover, pop out the old cartridge, click the new one into place, then shut the cover and run a test page. | Open the front cover.
How do I close my account? | Go to Profile and select Close account. We send a code to your phone. Type in the code and confirm. Your data is erased after a week. | Select Close account under Profile, then confirm with the code sent to your phone. A week later your data is deleted. | Select Close account under Profile.
Which sizes are in stock? | small, medium and large | We have it in small, medium and large. | We have it in small and medium.
Which countries do you ship to? | France, Italy and Spain | We deliver to Spain, France and Italy. | We deliver to France and Italy.
Which payment methods are accepted? | cash, card and cheque | You can pay by card, cheque or cash. | You can pay by cash or card.
Which days is the market held? | Tuesday and Saturday | It takes place on Saturdays and Tuesdays. | It takes place on Tuesdays.
What does the kit contain? | a tent, a stove and a lamp | Inside are a lamp, a stove and a tent. | Inside are a tent and a stove.
What is the dose, and how often is it taken? | The dose is 200 mg. It is taken twice a day. | Take 200 mg two times daily. | The dose is 200 mg.
How many seats does room R2 have, and what is the hourly rate? | Room R2 seats 18 people. The room R2 rate is 40 dollars an hour. | There is space for 18 in room R2. Booking it costs 40 dollars per hour. | There is space for 18 people in room R2.
Who leads the project and when is it due? | The project is led by Omar Said. The deadline is in October. | Omar Said is in charge, and it must be done by October. | Omar Said is in charge of the project.
How long is the cooling-off period on tariff T9, and what is the exit fee? | Tariff T9 allows 21 days to cancel. The tariff T9 exit fee is 35 euros. | On tariff T9 you have 21 days to cool off. Leaving costs 35 euros. | On tariff T9 you have 21 days to cool off.
Which sensors does the watch have? | GPS, a compass and a barometer | It has a barometer, a compass and GPS. | It has GPS and a compass.
How do I book a desk? | Open the office app and tap Desks. Choose a day and a floor. Tap a free desk to reserve it. Check in when you arrive, or the desk is released. | In the office app, go to Desks, pick the day and floor, and tap a free one. Remember to check in on arrival. | Tap Desks in the office app.
"""  # noqa: E501

_SIDE_REMARKS = """
How long is parental leave? | Parental leave is 16 weeks. The policy was revised in 2021. Ask HR if you have questions. | You get 16 weeks off. | The parental leave policy was revised in 2021. Ask HR if you have questions.
Who maintains the billing service? | The billing service is maintained by the Atlas team. It is written in Go and was launched in 2018. | The Atlas team looks after it. | The billing service is written in Go and was launched in 2018.
What does a replacement card cost? | A replacement card costs $7. It usually arrives by post. Keep your card in a safe place. | It is $7 for a new card. | A replacement card usually arrives by post. Keep it in a safe place.
Where can visitors park? | Visitors can park in the north garage. The garage was built in 2009 and has 300 spaces. | Guests should use the north garage. | The garage for visitors was built in 2009.
When was the library founded? | The library is one of the largest in the region. It was founded in 1871. Today it holds two million books. | The library was founded in 1871. | The library is one of the largest in the region, and holds two million books.
Why did the export fail? | The export failed because the disk was full. This happened on Tuesday night. The team has since added an alert. | It ran out of disk space. | The export failed on Tuesday night, and the team has since added an alert.
What is the capital of the province? | The capital of the province is Arden. The city has 80,000 inhabitants and is known for its cathedral. | Arden. | The capital has 80,000 inhabitants and is known for its cathedral.
How often must passwords be changed? | Security matters to us. Passwords must be changed every 90 days. You will get a reminder by email. | Every 90 days. | Security matters to us, and you will get a reminder by email about passwords.
Which cable does the camera need? | The camera needs a USB-C cable. None is included in the box. We sell one in our shop. | You need a USB-C cable for it. | No cable is included in the box with the camera, but we sell one in our shop.
Can I bring my dog to the office? | Dogs are allowed in the office on Fridays. The scheme began as a trial and proved popular. | You may bring your dog on Fridays. | The office dog scheme began as a trial and proved popular.
What is the speed limit on site? | The speed limit on site is 15 km/h. Signs are posted at each gate. Drivers should watch for forklifts. | Do not drive faster than 15 km/h. | Speed limit signs are posted at each gate, and drivers should watch for forklifts.
Who won the design prize? | The design prize was won by Mei Tanaka. The jury praised her use of timber. The ceremony was held in Oslo. | Mei Tanaka won it. | The design prize ceremony was held in Oslo, where the jury praised the use of timber.
"""  # noqa: E501

_NEAR_MISSES = """
What is the rent? | €700 a month | It is 700 euros per month. | It is €700 a week.
How often is the filter cleaned? | twice a week | Clean it two times each week. | Clean it twice a day.
What is the parking fee? | $3 per hour | You pay $3 an hour. | You pay $3 per day.
When is the meeting? | Monday morning | It is on Monday, not Friday, in the morning. | It is on Monday evening.
Who is the treasurer? | Sofia Brandt | It is Sofia Brandt, not Leo Marsh. | The treasurer is Karin Brandt.
Which gate do I use? | the north gate | Use the north gate, not the south one. | Use the south gate.
Where is the spare key? | in the top drawer | It is kept in the top drawer. | It is in the bottom drawer.
Which city hosts the fair? | Lyon | It is Lyon, not Nice. | It is Nice, not Lyon.
What is the mileage allowance? | 45 cents a mile | You get 45 cents per mile. | You get 45 cents per trip.
Which tier includes backups? | the Gold tier | Backups come with Gold. | The Silver tier includes backups.
Which wire is live? | the brown wire | The brown one, not the blue. | The blue wire is live.
Which is older, the castle or the church? | the church | The church is older than the castle. | The castle is older than the church.
"""  # noqa: E501

# The right answer has none of the reference's telling words, and nor has the wrong one.
_SYNONYMS = """
Who pays for repairs? | The landlord pays for repairs. | The owner of the property covers that. | You have to cover that yourself.
Who books the rooms? | The receptionist books the rooms. | That is arranged by the person at the front desk. | That is arranged by whoever chairs the meeting.
Where do I leave my bike? | Leave your bike in the basement. | It goes down in the cellar. | It goes up on the roof.
What happens to late orders? | Late orders are refunded. | You get your money back. | They are sent again.
How do I get the code? | The code is sent by text message. | It arrives as an SMS. | It arrives in the post.
When is the fee charged? | The fee is charged annually. | You pay once a year. | You pay once a week.
Who can see my file? | Only your physician can see your file. | Nobody but your doctor has access. | All of the staff have access.
What should I wear on site? | Wear a hard hat on site. | You need a safety helmet. | You need comfortable trainers.
What does the red light mean? | The red light means that the battery is flat. | It has run out of power. | It has lost its signal.
Why was the flight cancelled? | The flight was cancelled because of a strike. | The workers walked out. | There was thick fog.
How is the parcel delivered? | The parcel is delivered by lorry. | A truck brings it. | A drone brings it.
Who signs the lease? | Both spouses sign the lease. | The husband and the wife each do. | The eldest child does.
What do I do if the alarm rings? | If the alarm rings, leave the building immediately. | Go outside at once. | Stay at your desk.
Where is the data kept? | The data is kept on the customer's own servers. | It stays on premises. | It goes to a public cloud.
What does the course cost? | The course is free of charge. | You pay nothing. | You pay by instalments.
Who reviews the contract? | An attorney reviews the contract. | It is checked by a lawyer. | It is checked by an accountant.
How should the vaccine be stored? | The vaccine should be stored in a refrigerator. | Keep it in the fridge. | Keep it somewhere warm.
What happens to old logs? | Old logs are deleted. | They get erased. | They get archived.
"""  # noqa: E501

# A passage, then a table's two headings and its two rows. The headings are words that the passage lacks.
_TABLES = """
Standard delivery takes 5 days and express takes 2 days. | Option | Time | Standard | 5 days | Express | 2 days
Adults pay £14 and children pay £6. | Visitor | Fee | Adults | £14 | Children | £6
The small van carries 600 kg and the large one 1,200 kg. | Vehicle | Payload | Small van | 600 kg | Large van | 1,200 kg
Starter comes with 10 GB and Business with 500 GB. | Tier | Storage | Starter | 10 GB | Business | 500 GB
Juniors get 25 days off and seniors get 30 days. | Level | Holiday | Juniors | 25 days | Seniors | 30 days
The Oslo shop opens at 09:00 and the Bergen shop at 10:00. | Branch | Hour | Oslo | 09:00 | Bergen | 10:00
Frames are covered for 10 years and batteries for 2 years. | Part | Warranty | Frames | 10 years | Batteries | 2 years
A single room is €80 and a double is €110. | Type | Rate | Single | €80 | Double | €110
Books are taxed at 7% and toys at 19%. | Goods | VAT | Books | 7% | Toys | 19%
The Alder hall holds 40 people and the Birch hall 120. | Venue | Capacity | Alder | 40 | Birch | 120
Silver members earn 2 points and Gold members 5 points. | Status | Reward | Silver | 2 points | Gold | 5 points
A day pass is $9 and a weekly pass is $35. | Ticket | Fare | Day | $9 | Weekly | $35
"""


def _fields(entry: str) -> list[str]:
    return entry.replace("\n", " | ").split(" | ")


FACTS = [Fact(*_fields(entry)) for entry in _FACTS.strip().split("\n\n")]
TWO_PARTS = [TwoParts(*_fields(entry)) for entry in _TWO_PARTS.strip().splitlines()]
NEAR_MISSES = [_fields(entry) for entry in _NEAR_MISSES.strip().splitlines()]
SIDE_REMARKS = [SideRemark(*_fields(entry)) for entry in _SIDE_REMARKS.strip().splitlines()]
SYNONYMS = [_fields(entry) for entry in _SYNONYMS.strip().splitlines()]
TABLES = [_fields(entry) for entry in _TABLES.strip().splitlines()]
