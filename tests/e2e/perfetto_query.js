// Usage: node perfetto_query.js ENGINE-FOLDER TRACE SQL...
// Runs the trace processor of the Perfetto UI. Each query gives one column of text, and is printed
// as a JSON array on a line of its own.
const fs = require("fs");
const [folder, trace, ...queries] = process.argv.slice(2);

function varint(value) {
	const bytes = [];
	for (; value >= 128; value = Math.floor(value / 128))
		bytes.push(value % 128 + 128);
	return Buffer.from([...bytes, value]);
}

const number = (field, value) => Buffer.concat([varint(field * 8), varint(value)]);
const nested = (field, bytes) => Buffer.concat([varint(field * 8 + 2), varint(bytes.length), bytes]);

// The contents of each field at this path.
function find(bytes, [field, ...rest]) {
	const found = [];
	let at = 0;
	const next = () => {
		let value = 0;
		for (let scale = 1; ; scale *= 128) {
			value += bytes[at] % 128 * scale;
			if (bytes[at++] < 128)
				return value;
		}
	};
	while (at < bytes.length) {
		const key = next(), value = next();
		if (key % 8 != 2)
			continue;
		const body = bytes.subarray(at, at += value);
		if (key >> 3 == field)
			found.push(...(rest.length ? find(body, rest) : [body]));
	}
	return found;
}

let replies = [], counter = 0;
const port = { postMessage: data => replies.push(Buffer.from(data)) };

function call(method, body = Buffer.alloc(0)) {
	replies = [];
	port.onmessage({ data: nested(1, Buffer.concat([number(1, counter++), number(2, method), body])) });
	return Buffer.concat(replies);
}

function main() {
	call(1, nested(101, fs.readFileSync(trace)));
	call(2);
	for (const sql of queries) {
		const reply = call(3, nested(103, nested(1, Buffer.from(sql))));
		const error = find(reply, [1, 203, 2]).join("");
		if (error)
			throw new Error(error);
		console.log(JSON.stringify(find(reply, [1, 203, 3, 5]).join("").split("\0").slice(0, -1)));
	}
}

globalThis.self = globalThis;
globalThis.location = { href: "engine:/" };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
	open() {}
	send() {
		this.response = fs.readFileSync(`${folder}/trace_processor.wasm`);
	}
};
(0, eval)(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"));
self.onmessage({ data: port });
process.once("beforeExit", main);
