import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { readJson } from '#bus';
import {
  BerthError,
  decodePacket,
  encodePacket,
  fileKeys,
  LIMITS,
  parse,
  resultOf,
  sha256,
  type ByteAnswer,
  type ByteName,
  type ByteRequest,
  type ErrorBody,
  type Reply,
} from '#contracts';
import type { Host } from '#runtime';
import { bearerToken, bodyOf, BodyReader, refusalHeaders } from '#service';
import { asRefusal } from '../bytes/byte-service.js';
import { requireSubmitter } from '../bytes/client-handlers.js';
import type { FileStore } from '../storage/file-store.js';
import { LayoutScanner } from '../storage/parameter-layout.js';
import type { CoreCalls, HttpAnswer } from './calls.js';

const UPLOADS_AT_ONCE = 32;
const ROUTE = /^\/v1\/(commands|queries|bytes|workdirs|parameters)\/([^/?]*)(?:\?|$)/;
const address = z.object({ digest: sha256 });

interface Upload {
  /** How a refusal names the act, and the thing. */
  act: string;
  thing: string;
  maxBytes: number;
  keyOf(digest: string): string;
  scanner?(): LayoutScanner;
}

/** The files that are put whole, under their digest. */
const UPLOADS: Record<string, Upload> = {
  workdirs: {
    act: 'ship a folder',
    thing: 'a shipped folder',
    maxBytes: LIMITS.workdirBytes,
    keyOf: fileKeys.workdir,
  },
  parameters: {
    act: 'store parameters',
    thing: 'a table of parameters',
    maxBytes: LIMITS.parametersBytes,
    keyOf: fileKeys.parameters,
    scanner: () => new LayoutScanner(),
  },
};

export interface RoutePorts {
  host: Host;
  core: CoreCalls;
  files: FileStore;
  /** These two reach the leader, whichever gcs that is. */
  bytes(name: string, request: ByteRequest, body: Uint8Array): Promise<ByteAnswer<ByteName>>;
  logs(request: { token: string; input: unknown }): Promise<Reply>;
}

function json(body: string, status = 200, headers = {}): HttpAnswer {
  return { status, headers: { 'content-type': 'application/json; charset=utf-8', ...headers }, body };
}

function refused({ code, message }: Pick<ErrorBody, 'code' | 'message'>): HttpAnswer {
  const error = new BerthError(code, message);
  return json(JSON.stringify({ ok: false, error }), error.httpStatus, refusalHeaders(error));
}

function decodeName(typed: string): string {
  try {
    return decodeURIComponent(typed);
  } catch {
    throw new BerthError('invalid', 'the path is not validly encoded');
  }
}

/** All of gcs's HTTP. Bytes are served here, and the rest is passed to the thread that decides. */
export class Routes {
  private readonly bodies = new BodyReader();
  private uploads = 0;

  constructor(private readonly ports: RoutePorts) {}

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { status, headers, body } = await this.route(request).catch((error: unknown) =>
      refused(asRefusal(this.ports.host, request.url ?? '', error)),
    );
    response.writeHead(status, { 'content-length': Buffer.byteLength(body), ...headers }).end(body);
  }

  private async route(request: IncomingMessage): Promise<HttpAnswer> {
    const { method = '', url = '' } = request;
    const { authorization } = request.headers;
    if (method === 'GET' || method === 'HEAD')
      return this.ports.core.page({ method, url, headers: authorization ? { authorization } : {} });
    const [, family, typed = ''] = ROUTE.exec(url) ?? [];
    const upload = UPLOADS[family ?? ''];
    if (!family || method !== (upload ? 'PUT' : 'POST'))
      throw new BerthError('unknown-route', `Cannot ${method} ${url.slice(0, 200)}`);
    const [name, token] = [decodeName(typed), bearerToken(request)];
    if (upload) return this.upload(upload, request, name, token);
    const body = await this.bodies.read(request);
    if (family === 'bytes') return this.bytes(name, token, body);
    if (family === 'queries' && name === 'job.logs')
      return json(JSON.stringify(await this.ports.logs({ token, input: readJson(body) })));
    const key = request.headers['idempotency-key'] as string | undefined;
    // A copy, since all that a slice is cut from would cross with it.
    const passed = { family: family as 'commands' | 'queries', name, token, key, body: new Uint8Array(body) };
    const answer = await this.ports.core.api(passed);
    return typeof answer === 'string' ? json(answer) : refused(answer);
  }

  private async bytes(name: string, token: string, packet: Uint8Array): Promise<HttpAnswer> {
    const { json: input, body } = decodePacket(packet);
    const answer = await this.ports.bytes(name, { token, input }, body);
    const headers = { 'content-type': 'application/octet-stream', 'x-content-type-options': 'nosniff' };
    return { status: 200, headers, body: encodePacket(answer.result, answer.body) };
  }

  private async upload(
    kind: Upload,
    request: IncomingMessage,
    typed: string,
    token: string,
  ): Promise<HttpAnswer> {
    const reply = await this.ports.core.whoami(token);
    requireSubmitter(resultOf(reply), kind.act);
    const { digest } = parse(address, { digest: typed });
    if (this.uploads >= UPLOADS_AT_ONCE) throw new BerthError('busy', 'too many uploads at once; try again');
    this.uploads++;
    try {
      const body = bodyOf(request, kind.thing, kind.maxBytes);
      await this.ports.files.put(kind.keyOf(digest), digest, body, kind.scanner?.());
    } finally {
      this.uploads--;
    }
    return json(JSON.stringify({ ...reply, result: {} }));
  }
}
