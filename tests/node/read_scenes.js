// Reads scenes as a Node user would, and prints them as a JSON list.
//
//   node read_scenes.js PROTO_FOLDER ADDRESS GetScene|Watch|Watch-zlib|Feed
//
// For Feed, standard input holds the requests as a JSON list.
"use strict";

const fs = require("node:fs");
const { promisify } = require("node:util");
const zlib = require("node:zlib");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [protoFolder, address, call] = process.argv.slice(2);
const definition = loader.loadSync("masthead/v1/perception.proto", {
  includeDirs: [protoFolder],
  keepCase: true,
  longs: String,
  enums: String,
  bytes: String,
});
const { Perception } = grpc.loadPackageDefinition(definition).masthead.v1;
const client = new Perception(address, grpc.credentials.createInsecure(), {
  "grpc.max_receive_message_length": 64 * 2 ** 20,
  "grpc.enable_http_proxy": 0,
});
const SCENE_COUNT = 3;

// A blind scene comes whenever the feeder is held up, and has nothing to compare.
const sees = (scene) => scene.status !== "STATUS_BLIND";

async function getScenes() {
  const getScene = promisify(client.GetScene.bind(client));
  const scenes = [];
  while (scenes.length < SCENE_COUNT) {
    const { scene } = await getScene({ wait_for_next: true });
    if (sees(scene)) scenes.push(scene);
  }
  return scenes;
}

async function watch(compress) {
  const stream = client.Watch();
  const scenes = [];
  stream.write({ compress });
  for await (const response of stream) {
    const scene = compress ? { ...inflate(response.zlib_scene), age_s: response.scene.age_s } : response.scene;
    if (sees(scene)) scenes.push(scene);
    if (scenes.length < SCENE_COUNT) stream.write({ compress });
    else stream.end();
  }
  return scenes;
}

function inflate(base64) {
  return definition["masthead.v1.Scene"].deserialize(zlib.inflateSync(Buffer.from(base64, "base64")));
}

async function feed() {
  const stream = client.Feed();
  for (const request of JSON.parse(fs.readFileSync(0, "utf8"))) stream.write(request);
  stream.end();
  const [, ...replies] = await stream.toArray(); // The first answers the rig.
  return replies.map((reply) => reply.scene);
}

const calls = { GetScene: getScenes, Watch: () => watch(false), "Watch-zlib": () => watch(true), Feed: feed };
calls[call]().then((scenes) => {
  console.log(JSON.stringify(scenes));
  client.close();
});
