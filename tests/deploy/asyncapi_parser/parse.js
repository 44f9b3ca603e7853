// Prints the parser's errors and warnings on a document, and the messages that it found there.
import { Parser, fromFile } from "@asyncapi/parser";

const WARNING = 1;
const { document, diagnostics } = await fromFile(new Parser(), process.argv[2]).parse();
const problems = diagnostics
  .filter(({ severity }) => severity <= WARNING)
  .map(({ path, message }) => `${path.join(".")}: ${message}`);
const messages = document?.allMessages().map((message) => message.payload().properties().type.const());
console.log(JSON.stringify({ problems, messages }));
