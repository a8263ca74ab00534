import type { LoggerService } from '@nestjs/common';
import { destination, pino, stdSerializers, stdTimeFunctions, type Logger } from 'pino';
import { BerthError } from '#contracts';

const UNWRITTEN_BYTES = 2 ** 20;

/** One JSON object a line, on standard output. */
export function createLog(service: string): Logger {
  const output = destination({ dest: 1, sync: true, maxLength: UNWRITTEN_BYTES });
  // A full disk loses log lines; it must not end the service.
  output.on('error', () => undefined);
  return pino(
    {
      base: { service, pid: process.pid },
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: describeError },
    },
    output,
  );
}

/** Leaves out an error's other fields: those of a database error hold the query's parameters. */
function describeError(error: unknown): unknown {
  if (error instanceof BerthError) return { code: error.code, message: error.message };
  if (!(error instanceof Error)) return error;
  const { type, message, stack, code } = stdSerializers.err(error);
  return { type, code: code as unknown, message, stack };
}

export function nestLogger(log: Logger): LoggerService {
  return {
    log: (message: unknown) => log.debug(String(message)),
    warn: (message: unknown) => log.warn(String(message)),
    error: (err: unknown) => log.error({ err }, 'a handler failed'),
  };
}
