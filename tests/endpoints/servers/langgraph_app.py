"""A LangGraph agent with a real tool node and a scripted model."""

import re

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def get_order(id: int) -> str:
    """Look up an order."""
    return f"Order {id} has shipped."


def model(state):
    *_, last = messages = state["messages"]
    if last.content == "Fail":
        raise RuntimeError("quota spent")
    if last.type == "tool":
        return {"messages": [AIMessage([{"type": "text", "text": last.content}])]}
    numbers = re.findall(r"\d+", " ".join(each.content for each in messages if each.type == "human"))
    if "Where" in last.content:
        call = {"name": "get_order", "args": {"id": int(numbers[-1])}, "id": f"call{len(messages)}"}
        return {"messages": [AIMessage("Let me look.", tool_calls=[call])]}
    return {"messages": [AIMessage(f"You asked about {' and '.join(numbers) or 'nothing'}.")]}


builder = StateGraph(MessagesState)
builder.add_node("model", model).add_node("tools", ToolNode([get_order]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile()
