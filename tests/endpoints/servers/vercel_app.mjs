// A route as the Vercel AI SDK's `useChat` expects it, with a real tool loop and a scripted model.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { convertToModelMessages, simulateReadableStream, stepCountIs, streamText, tool, validateUIMessages } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
const finish = (unified) => ({ type: "finish", finishReason: { unified }, usage });
const say = (text) => [
  { type: "text-start", id: "t" },
  ...text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "t", delta })),
  { type: "text-end", id: "t" },
  finish("stop"),
];

function chunks(prompt) {
  const last = prompt.at(-1);
  if (last.role === "tool") return say(last.content[0].output.value);
  const asked = prompt.filter((each) => each.role === "user").map((each) => each.content[0].text);
  const numbers = asked.join(" ").match(/\d+/g) ?? ["nothing"];
  if (asked.at(-1) === "Fail") throw new Error("quota spent");
  if (!asked.at(-1).includes("Where")) return say(`You asked about ${numbers.join(" and ")}.`);
  const input = `{"id": ${numbers.at(-1)}}`;
  return [{ type: "tool-call", toolCallId: "c", toolName: "get_order", input }, finish("tool-calls")];
}

const model = new MockLanguageModelV3({
  doStream: async ({ prompt }) => ({ stream: simulateReadableStream({ chunks: chunks(prompt) }) }),
});
const tools = {
  get_order: tool({ inputSchema: z.object({ id: z.number() }), execute: ({ id }) => `Order ${id} has shipped.` }),
};

createServer(async (request, response) => {
  if (request.url !== "/api/chat") return response.writeHead(request.url === "/ok" ? 200 : 404).end();
  try {
    const messages = await convertToModelMessages(await validateUIMessages(await json(request)));
    streamText({ model, tools, messages, stopWhen: stepCountIs(3), onError() {} }).pipeUIMessageStreamToResponse(response, {
      onError: (error) => error.message,
    });
  } catch {
    response.writeHead(500).end();
  }
}).listen(process.argv[2], "127.0.0.1");
