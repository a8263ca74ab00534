import {
  Catch,
  HttpException,
  type ArgumentsHost,
  type DynamicModule,
  type ExceptionFilter,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import type { FastifyReply } from 'fastify';
import type { Logger } from 'pino';
import { BerthError, refusal } from '#contracts';
import { RECEIVE_TIMEOUT_MS, refusalHeaders } from './http-request.js';
import { nestLogger } from './logs.js';

/** Whatever goes wrong, the answer is a `Reply`. */
@Catch()
class RefusalFilter implements ExceptionFilter {
  constructor(private readonly log: Logger) {}

  catch(error: unknown, host: ArgumentsHost): void {
    this.refuse(error, host.switchToHttp().getResponse());
  }

  refuse(error: unknown, response: FastifyReply): void {
    const known = error instanceof BerthError ? error : this.translate(error);
    void response.status(known.httpStatus).headers(refusalHeaders(known)).send(refusal(known));
  }

  private translate(err: unknown): BerthError {
    const status =
      err instanceof HttpException ? err.getStatus() : (err as { statusCode?: number }).statusCode;
    if (status && status < 500)
      return new BerthError(status === 404 ? 'unknown-route' : 'invalid', (err as Error).message);
    this.log.error({ err }, 'a request failed');
    return new BerthError('internal', 'the request failed');
  }
}

/** Stands in for Fastify's compilers of JSON schemas, which are slow to load. */
function noJsonSchemas(): never {
  throw new Error('a route takes no JSON schema: its controller checks the input with zod');
}

export async function createHttpApp(
  root: DynamicModule,
  log: Logger,
  https: { cert: string; key: string } | undefined,
): Promise<NestFastifyApplication> {
  const filter = new RefusalFilter(log);
  const options = {
    skipMiddie: true,
    schemaController: { compilersFactory: { buildValidator: noJsonSchemas, buildSerializer: noJsonSchemas } },
    forceCloseConnections: true,
    requestTimeout: RECEIVE_TIMEOUT_MS,
    frameworkErrors: (error: unknown, _request: unknown, response: FastifyReply) =>
      filter.refuse(error, response),
  };
  const adapter = https ? new FastifyAdapter({ ...options, https }) : new FastifyAdapter(options);
  // Controllers read bodies themselves, each within its own limit, whatever type the client declared.
  const fastify = adapter.getInstance();
  fastify.removeAllContentTypeParsers();
  fastify.addContentTypeParser('*', (_request, _body, done) => done(null));
  const app = await NestFactory.create<NestFastifyApplication>(root, adapter, {
    // What a factory throws reaches the caller, and Nest would log it a second time.
    logger: false,
    bodyParser: false,
    abortOnError: false,
  });
  app.useLogger(nestLogger(log));
  return app.useGlobalFilters(filter);
}
