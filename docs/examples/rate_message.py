"""Rate customer messages as calm, annoyed or furious with a small language model.

Needs ``pip install torch transformers``, which ordstat itself does not. The first run
downloads google/flan-t5-base (about 1 GB).
"""

import json

import pandas as pd
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from ordstat import OrdinalDistribution

MODEL = "google/flan-t5-base"
LEVELS = ["calm", "annoyed", "furious"]
MESSAGES = {
    "thanks": "Thanks for the update. Next week is fine, there is no hurry.",
    "late": "The parcel is late again, which is a bit irritating. Please look into it.",
    "outrage": "This is OUTRAGEOUS! You thieves charged me three times. I am calling my lawyer!",
    "off topic": "What are your opening hours on Saturday?",
}

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForSeq2SeqLM.from_pretrained(MODEL).eval()


@torch.inference_mode()
def log_probability(prompt, reply):
    """Return the log probability that the model gives exactly this reply."""
    tokens = tokenizer(prompt, text_target=reply, return_tensors="pt")
    return -model(**tokens).loss.item() * tokens["labels"].numel()


def listwise_logits(message):
    """Offer every level in one question, so that they compete."""
    options = "\n".join(f"- {level}" for level in LEVELS)
    prompt = f'Customer message: "{message}"\nHow does the customer feel?\nOPTIONS:\n{options}'
    return [log_probability(prompt, level) for level in LEVELS]


def isolated_logits(message):
    """Ask about each level alone, and take "yes" minus "no"."""
    prompts = [
        f'Customer message: "{message}"\nIs the customer {level}? Answer yes or no.'
        for level in LEVELS
    ]
    return [log_probability(prompt, "yes") - log_probability(prompt, "no") for prompt in prompts]


def rate(score, isolated):
    logits = pd.DataFrame(map(score, MESSAGES.values()), list(MESSAGES), LEVELS)
    return OrdinalDistribution.from_logits(logits, isolated=isolated)


listwise, isolated = rate(listwise_logits, isolated=False), rate(isolated_logits, isolated=True)
for title, mood in [("Listwise", listwise), ("Isolated", isolated)]:
    table = mood.to_frame().drop(columns=["p_max", "certainty", "is_multimodal"])
    print(title, table.round(2).to_string(), sep="\n", end="\n\n")

print("Chance of at least annoyed:", listwise.prob_at_least("annoyed").round(2).to_dict())
print("80% sets:", listwise.prediction_set(0.8).to_dict())
print("'outrage' is angrier than 'late' under every coding:", isolated[2].dominates(isolated[1]))
print(json.dumps(isolated[2].to_answer()))
