// Needs: @aws-sdk/client-s3@3.1194.0 (cloud SDK)
process.env.AWS_EC2_METADATA_DISABLED = 'true';

const { DeleteObjectCommand, S3Client } = require('@aws-sdk/client-s3');

let sent;
const s3 = new S3Client({
  region: 'eu-west-1',
  endpoint: 'http://127.0.0.1',
  defaultsMode: 'standard',
  credentials: { accessKeyId: 'dummy', secretAccessKey: 'dummy' },
  requestHandler: {
    async handle(request) {
      sent = request;
      return { response: { statusCode: 204, headers: {} } };
    },
  },
});

exports.main = async () => {
  await s3.send(new DeleteObjectCommand({ Bucket: 'shop', Key: 'order' }));
  return { invocationId: sent.headers['amz-sdk-invocation-id'] };
};
