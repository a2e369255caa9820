package standalone

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"

	"fireworks/internal/whisk"
)

// A renderer turns a web action's result into the reply, and may add to its headers.
type renderer func(result json.RawMessage, header http.Header) (reply, error)

// renderers goes by the extension in the URL.
var renderers = map[string]renderer{
	".http": renderHTTP,
	".json": renderJSON,
	".text": renderText,
	".html": renderMarkup("html", "text/html", "; charset=UTF-8"),
	".svg":  renderMarkup("svg", "image/svg+xml", ""),
}

func isObject(value json.RawMessage) bool { return bytes.HasPrefix(value, []byte("{")) }

// member returns the first of the named members that an object has, or nil.
func member(object json.RawMessage, names ...string) json.RawMessage {
	members, _ := whisk.ParseObject(object) // Any other value has no members.
	for _, name := range names {
		if value := members.Get(name); value != nil {
			return value
		}
	}
	return nil
}

func asString(value json.RawMessage) (text string, is bool) {
	is = bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil
	return text, is
}

// scalarText returns a string, a number or a boolean as text. A number keeps its digits.
func scalarText(value json.RawMessage) (string, bool) {
	if text, is := asString(value); is {
		return text, true
	}
	return string(value), len(value) > 0 && !isObject(value) && !isArray(value) && string(value) != "null"
}

func invalidMedia(name string) error { return badRequest("Response is not valid '%s'.", name) }

func renderJSON(result json.RawMessage, _ http.Header) (reply, error) {
	if !isObject(result) && !isArray(result) {
		return reply{}, invalidMedia("application/json")
	}
	return ok(result)
}

func renderText(result json.RawMessage, _ http.Header) (reply, error) {
	if isObject(result) {
		if result = member(result, "body", "text"); result == nil {
			return reply{}, refuse(http.StatusNotFound, "Response does not include requested property.")
		}
	}
	text, _ := scalarText(result)
	return ok(plainText(text))
}

func renderMarkup(field, media, charset string) renderer {
	return func(result json.RawMessage, _ http.Header) (reply, error) {
		if isObject(result) {
			result = member(result, "body", field)
		}
		text, is := asString(result)
		if !is {
			return reply{}, invalidMedia(media)
		}
		return ok(content{media + charset, []byte(text)})
	}
}

// renderHTTP takes the status, the headers and the body from the result.
func renderHTTP(result json.RawMessage, header http.Header) (answer reply, err error) {
	members, err := whisk.ParseObject(result)
	asked, valid := parseHeaders(members.Get("headers"))
	if err != nil || !valid {
		return reply{}, invalidMedia("message/http")
	}
	answer.status = http.StatusNoContent
	if body := members.Get("body"); body != nil && string(body) != "null" && string(body) != `""` {
		answer.status = http.StatusOK
		if answer.body, err = encodeBody(body, asked.Get("Content-Type")); err != nil {
			return reply{}, err
		}
	}
	if code := members.Get("statusCode"); code != nil {
		text, _ := scalarText(code)
		// A status below 200 would not end the exchange.
		if answer.status, err = strconv.Atoi(text); err != nil || answer.status < http.StatusOK || answer.status > 599 {
			return reply{}, invalidMedia("message/http")
		}
	}
	// These are the server's: a wrong length, say, would spill the body into the next reply on the connection.
	for _, name := range []string{"Content-Type", "Content-Length", "Transfer-Encoding", "Connection", "Trailer", "X-Request-ID", activationHeader} {
		asked.Del(name)
	}
	maps.Copy(header, asked)
	return answer, nil
}

// parseHeaders takes an object whose values are scalars or lists of them.
func parseHeaders(object json.RawMessage) (header http.Header, valid bool) {
	header = http.Header{}
	if object == nil {
		return header, true
	}
	members, err := whisk.ParseObject(object)
	for _, m := range members {
		values := []json.RawMessage{m.Value}
		if isArray(m.Value) {
			values = nil
			err = json.Unmarshal(m.Value, &values)
		}
		for _, value := range values {
			text, scalar := scalarText(value)
			if !scalar || !httpguts.ValidHeaderFieldName(m.Key) || !httpguts.ValidHeaderFieldValue(text) {
				return nil, false
			}
			header.Add(m.Key, text)
		}
	}
	return header, err == nil
}

func encodeBody(body json.RawMessage, contentType string) (content, error) {
	text, isString := asString(body)
	if contentType == "" && isString {
		contentType = "text/html"
	} else if contentType == "" {
		contentType = "application/json"
	}
	media, known := parseMediaType(contentType)
	if !known {
		return content{}, badRequest("Response did not specify a known content-type.")
	}
	switch {
	case media.isJSON() && !isString:
		return content{contentType, body}, nil
	case media.isJSON():
		if decoded, encoded := fromBase64([]byte(text)); encoded {
			return content{contentType, decoded}, nil
		}
		return content{contentType, []byte(text)}, nil
	case isString && media.isText():
		media.params["charset"] = "UTF-8"
		return content{mime.FormatMediaType(media.name, media.params), []byte(text)}, nil
	case isString:
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			return content{contentType, decoded}, nil
		}
	}
	return content{}, badRequest("Response type in header did not match generated content type.")
}

func fromBase64(text []byte) ([]byte, bool) {
	content, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(text))
	return content, err == nil && len(content) > 0
}
